// The parts of a transformer block, as `Block` in encoder.py defines it, for one tile of tokens.
// What lies between one layer and the next never leaves the thread's cache.
#pragma once

#include "attention.h"
#include "linear.h"

typedef struct {
  const float *gain1, *gain2;  // of the two norms, whose shifts are in the next layers' biases
  Linear qkv, out, up, down;
  float epsilon;
  float gelu[2];  // gelu(x) = x * sigmoid(gelu[0] * x + gelu[1] * x³)
} Block;

static void normalise(const float *x, int tokens, int width, const float *gain, float epsilon,
                      Group *normed) {
  for (int t = 0; t < tokens; t++, x += width) {
    Floats sums = all(0), squares = all(0);
    for (int c = 0; c < width; c += 8) sums += load(x + c);
    float mean = total(sums) / width;
    for (int c = 0; c < width; c += 8) squares += (load(x + c) - mean) * (load(x + c) - mean);
    float scale = 1 / sqrtf(total(squares) / width + epsilon), values[GROUP];
    for (int c = 0; c < width; c += GROUP) {
      for (int i = 0; i < GROUP; i++) values[i] = (x[c + i] - mean) * scale * gain[c + i];
      quantise(values, &normed[c / GROUP], t);
    }
  }
}

// `qkv` points at this tile's first token in (3 * heads, count, HEAD).
static void project(const Block *block, const float *x, int tokens, float *qkv, int count) {
  int width = block->qkv.inputs;
  GROUPS(normed, width);
  float outputs[TILE][GROUP];
  normalise(x, tokens, width, block->gain1, block->epsilon, normed);
  for (int c = 0; c < 3 * width; c += GROUP) {
    multiply(&block->qkv, normed, tokens, c, outputs);
    for (int i = 0; i < GROUP; i += HEAD) {
      for (int t = 0; t < tokens; t++) {
        memcpy(qkv + (c + i) * count + t * HEAD, &outputs[t][i], sizeof(float[HEAD]));
      }
    }
  }
}

static void add_attention(const Block *block, float *x, int tokens, const float *qkv,
                          const Head *heads) {
  int width = block->out.inputs;
  GROUPS(attended, width);
  float gathered[TILE][GROUP];
  for (int c = 0; c < width; c += GROUP) {
    for (int i = 0; i < GROUP; i += HEAD) {
      const Head *head = &heads[(c + i) / HEAD];
      attend(qkv + (c + i) * head->tokens, tokens, head, &gathered[0][i]);
    }
    for (int t = 0; t < tokens; t++) quantise(gathered[t], &attended[c / GROUP], t);
  }
  add_outputs(&block->out, attended, tokens, x);
}

static void add_perceptron(const Block *block, float *x, int tokens) {
  int width = block->up.inputs;
  GROUPS(normed, width);
  GROUPS(hidden, block->up.outputs);
  float outputs[TILE][GROUP];
  float linear = -M_LOG2E * block->gelu[0], cubic = -M_LOG2E * block->gelu[1];
  normalise(x, tokens, width, block->gain2, block->epsilon, normed);
  for (int c = 0; c < block->up.outputs; c += GROUP) {
    multiply(&block->up, normed, tokens, c, outputs);
    for (int t = 0; t < tokens; t++) {
      for (int i = 0; i < GROUP; i += 8) {
        Floats v = load(&outputs[t][i]);
        Floats exponent = _mm256_min_ps(v * (linear + cubic * v * v), all(60));
        store(&outputs[t][i], v / (1 + power_of_two(exponent)));
      }
    }
    for (int t = 0; t < tokens; t++) quantise(outputs[t], &hidden[c / GROUP], t);
  }
  add_outputs(&block->down, hidden, tokens, x);
}
