// Attention on 16-bit integers, which multiply twice as fast as floats and lose next to nothing.
#pragma once

#include <string.h>

#include "products.h"

enum { HEAD = 64 };                    // channels
static const float QUERY_PEAK = 4096;  // and a key's: HEAD of their products fit in 32 bits
static const float SHORT_PEAK = 32767;

// One head's keys and values, as panels for `short_products`.
typedef struct {
  int tokens, padded;  // to whole panels
  int16_t *keys;       // (padded / PANEL, HEAD / 2, PANEL, 2)
  int16_t *values;     // (HEAD / PANEL, padded / 2, PANEL, 2)
  float key_step, value_step;
} Head;

static inline void to_shorts(const float *values, int count, float scale, int16_t *out) {
  for (int i = 0; i < count; i += 16) {
    Integers both = shorts(load(values + i) * scale, load(values + i + 8) * scale);
    _mm256_storeu_si256((Integers *)(out + i), both);
  }
}

// Fills the head from `keys` and `values`, which are (tokens, HEAD).
static void lay_out(const float *keys, const float *values, Head *head) {
  head->key_step = peak(keys, head->tokens * HEAD) / QUERY_PEAK;
  head->value_step = peak(values, head->tokens * HEAD) / SHORT_PEAK;
  for (int t = 0; t < head->padded; t++) {
    int16_t key[HEAD] = {0}, value[HEAD] = {0};
    if (t < head->tokens) {
      to_shorts(keys + t * HEAD, HEAD, 1 / head->key_step, key);
      to_shorts(values + t * HEAD, HEAD, 1 / head->value_step, value);
    }
    int16_t *key_at = head->keys + t / PANEL * PANEL * HEAD + t % PANEL * 2;
    for (int c = 0; c < HEAD; c += 2) memcpy(key_at + c * PANEL, key + c, sizeof(int16_t[2]));
    for (int c = 0; c < HEAD; c += PANEL) {
      int16_t *value_at = head->values + c * head->padded + t / 2 * 2 * PANEL + t % 2;
      for (int i = 0; i < PANEL; i++) value_at[2 * i] = value[c + i];
    }
  }
}

// Shares that add up to SHORT_PEAK, in proportion to 2^(scale * logit).
static inline void softmax(float *logits, int count, float scale, int16_t *shares) {
  Floats highest = all(-INFINITY), sums = all(0);
  for (int i = 0; i < count; i += 16) {
    highest = larger(highest, larger(load(logits + i), load(logits + i + 8)));
  }
  highest = all(greatest(highest));
  for (int i = 0; i < count; i += 8) {
    Floats power = power_of_two((load(logits + i) - highest) * scale);
    store(logits + i, power);
    sums += power;
  }
  to_shorts(logits, count, SHORT_PEAK / total(sums), shares);
}

// What `queries`, (tokens, HEAD), gather from one head. `out` has rows of GROUP, in whole strips.
static void attend(const float *queries, int tokens, const Head *head, float *out) {
  int padded = head->padded;
  float logits[STRIP][padded], query_steps[STRIP];
  int16_t strip[STRIP][HEAD] = {0}, shares[STRIP][padded];
  memset(shares, 0, sizeof shares);
  for (int first = 0; first < tokens; first += STRIP, out += STRIP * GROUP) {
    int rows = least(STRIP, tokens - first);
    for (int t = 0; t < rows; t++) {
      const float *query = queries + (first + t) * HEAD;
      query_steps[t] = peak(query, HEAD) / QUERY_PEAK;
      to_shorts(query, HEAD, 1 / query_steps[t], strip[t]);
    }
    for (int k = 0; k < padded; k += PANEL) {
      short_products(strip[0], HEAD, head->keys + k * HEAD, &logits[0][k], padded);
    }
    for (int t = 0; t < rows; t++) {
      for (int k = head->tokens; k < padded; k++) logits[t][k] = -INFINITY;
      softmax(logits[t], padded, query_steps[t] * head->key_step * M_LOG2E / sqrt(HEAD), shares[t]);
    }
    for (int c = 0; c < HEAD; c += PANEL) {
      short_products(shares[0], padded, head->values + c * padded, out + c, GROUP);
    }
    for (int t = 0; t < rows; t++) {
      for (int c = 0; c < HEAD; c++) out[t * GROUP + c] *= head->value_step / SHORT_PEAK;
    }
  }
}
