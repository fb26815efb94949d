// The two innermost loops, which take most of the time: a strip of tokens times a panel of outputs.
// Each comes for AVX2 and for AVX-512 VNNI. The sums are exact, so the two give the same results.
#pragma once

#include <string.h>

#include "floats.h"

enum {
  GROUP = 128,  // channels that share a scale
  STRIP = 6,    // tokens, and...
  PANEL = 16,   // ...outputs, whose sums fill the registers
};

// Adds steps * (bytes - 128) @ weights to `totals`. `weights` is (GROUP / 4, PANEL, 4), and
// `weight_sums` is (PANEL, 2): the sums of the first two of each four weights, and of the last two.
static void add_byte_products(const uint8_t bytes[STRIP][GROUP], const float steps[STRIP],
                              const int8_t *weights, const int16_t *weight_sums,
                              float totals[STRIP][PANEL]);

// out = rows @ panel. `rows` is (STRIP, length), and `panel` is (length / 2, PANEL, 2).
static void short_products(const int16_t *rows, int length, const int16_t *panel, float *out,
                           int out_stride);

// The sums stay in registers only if these loops are unrolled, and compiled apart from the callers.
#define EACH(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < count; i++)
#define APART __attribute__((noinline))

static inline int32_t four_bytes(const void *from) {
  int32_t all_four;
  memcpy(&all_four, from, sizeof all_four);
  return all_four;
}

#ifdef __AVX512VNNI__
#include "products_avx512.h"
#else
#include "products_avx2.h"
#endif
