// Arithmetic on eight floats at a time.
#pragma once

#include <immintrin.h>
#include <math.h>
#include <stdint.h>

typedef __m256 Floats;
typedef __m256i Integers;  // of any width

static inline int least(int a, int b) { return a < b ? a : b; }
static inline float most(float a, float b) { return a > b ? a : b; }

static inline Floats all(float value) { return _mm256_set1_ps(value); }
static inline Floats load(const float *from) { return _mm256_loadu_ps(from); }
static inline void store(float *to, Floats values) { _mm256_storeu_ps(to, values); }
static inline Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
static inline Floats magnitude(Floats x) { return larger(x, -x); }
static inline Integers rounded(Floats x) { return _mm256_cvtps_epi32(x); }
static inline Floats floats(Integers x) { return _mm256_cvtepi32_ps(x); }

// Sixteen values as int16, in order.
static inline Integers shorts(Floats first, Floats second) {
  return _mm256_permute4x64_epi64(_mm256_packs_epi32(rounded(first), rounded(second)), 0xd8);
}

static inline float total(Floats x) {
  __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  half += _mm_movehl_ps(half, half);
  return half[0] + half[1];
}

static inline float greatest(Floats x) {
  __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  half = _mm_max_ps(half, _mm_movehl_ps(half, half));
  return most(half[0], half[1]);
}

// The largest magnitude among `count` values, and never zero.
static inline float peak(const float *values, int count) {
  Floats peaks = all(1e-20f);
  for (int i = 0; i < count; i += 8) peaks = larger(peaks, magnitude(load(values + i)));
  return greatest(peaks);
}

// 2^x to 1 part in 10,000, for x < 128: a cubic for the fraction, and the exponent set directly.
static inline Floats power_of_two(Floats x) {
  x = larger(x, all(-60));  // no slow subnormal results
  Floats whole = _mm256_floor_ps(x), f = x - whole;
  Floats power = 0.9999252f + f * (0.6958335f + f * (0.2260672f + f * 0.0780245f));
  return (Floats)_mm256_add_epi32((Integers)power, _mm256_slli_epi32(rounded(whole), 23));
}
