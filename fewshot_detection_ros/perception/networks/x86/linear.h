// Linear layers on 8-bit integers whose sums fit in 16 bits.
//
// Each group of channels makes two sums: of the first two of every four channels, and of the last
// two. The 64 inputs and the 64 weights of a sum are each scaled to a length of at most NORM, so by
// the Cauchy-Schwarz inequality no input can make it overflow.
#pragma once

#include <string.h>

#include "products.h"

enum { TILE = 48 };             // tokens that one thread takes through a layer together
static const float NORM = 177;  // rounding adds at most 4, and 181² < 2^15

typedef struct {
  const int8_t *weights;       // (outputs / PANEL, inputs / 4, PANEL, 4), of 7 bits
  const int16_t *weight_sums;  // (outputs / PANEL, inputs / GROUP, PANEL, 2)
  const float *steps;          // (outputs,) what a weight of 1 stands for
  const float *bias;           // (outputs,)
  int inputs, outputs;
} Linear;

// One group of a tile's channels: value = step * (byte - 128).
typedef struct {
  uint8_t bytes[TILE][GROUP];
  float steps[TILE];
} __attribute__((aligned(64))) Group;

// Declares zeroed groups, so that the last strip is whole even where the tokens end within it.
#define GROUPS(name, channels) \
  Group name[(channels) / GROUP]; \
  memset(name, 0, sizeof name)

// Sets one token of the group from GROUP values.
static inline void quantise(const float *values, Group *group, int token) {
  Floats squares = all(0);
  for (int i = 0; i < GROUP; i += 8) squares += load(values + i) * load(values + i);
  Floats firsts = _mm256_blend_ps(squares, all(0), 0xcc), lasts = squares - firsts;
  float length = sqrtf(most(total(firsts), total(lasts)));
  float step = group->steps[token] = most(length / NORM, peak(values, GROUP) / 127);

  Floats scale = all(1 / step);
  for (int i = 0; i < GROUP; i += 32) {
    Integers low = shorts(load(values + i) * scale, load(values + i + 8) * scale);
    Integers high = shorts(load(values + i + 16) * scale, load(values + i + 24) * scale);
    Integers bytes = _mm256_permute4x64_epi64(_mm256_packs_epi16(low, high), 0xd8);
    *(Integers *)&group->bytes[token][i] = bytes ^ _mm256_set1_epi8(-128);
  }
}

// The GROUP outputs from `start` on, for a tile of `tokens`.
static void multiply(const Linear *layer, const Group *inputs, int tokens, int start,
                     float outputs[TILE][GROUP]) {
  int groups = layer->inputs / GROUP;
  for (int output = start; output < start + GROUP; output += PANEL) {
    float totals[TILE][PANEL] __attribute__((aligned(64))) = {0};
    for (int g = 0; g < groups; g++) {
      int cell = output * groups + g * PANEL;
      const int8_t *weights = layer->weights + cell * GROUP, *ahead = weights + 2 * PANEL * GROUP;
      for (int t = 0; t < tokens; t += STRIP) {
        EACH(line, 4) __builtin_prefetch(ahead + 64 * (t / STRIP * 4 + line));
        add_byte_products(inputs[g].bytes + t, inputs[g].steps + t, weights,
                          layer->weight_sums + 2 * cell, totals + t);
      }
    }
    for (int t = 0; t < tokens; t++) {
      for (int i = 0; i < PANEL; i += 8) {
        Floats steps = load(layer->steps + output + i), bias = load(layer->bias + output + i);
        store(&outputs[t][output - start + i], load(&totals[t][i]) * steps + bias);
      }
    }
  }
}

// Adds the layer's outputs to `x`, which is (tokens, outputs).
static void add_outputs(const Linear *layer, const Group *inputs, int tokens, float *x) {
  float outputs[TILE][GROUP];
  for (int c = 0; c < layer->outputs; c += GROUP) {
    multiply(layer, inputs, tokens, c, outputs);
    for (int t = 0; t < tokens; t++) {
      for (int i = 0; i < GROUP; i++) x[t * layer->outputs + c + i] += outputs[t][i];
    }
  }
}
