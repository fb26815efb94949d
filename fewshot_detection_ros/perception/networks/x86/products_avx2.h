// AVX2 multiplies 32 pairs of bytes in one instruction, but widening the products to 32 bits takes
// a second multiplication, and so half the time. Here they are summed in 16 bits, and widened once
// for the whole group. A sum may wrap round on its way; linear.h sees to it that the end fits.
#pragma once

typedef uint16_t ShortSums __attribute__((vector_size(32)));
typedef int32_t LongSums __attribute__((vector_size(32)));

static inline Integers read_32(const void *from) { return _mm256_loadu_si256(from); }
static inline Integers repeat_4(const void *from) { return _mm256_set1_epi32(four_bytes(from)); }

APART static void add_byte_products(const uint8_t bytes[STRIP][GROUP], const float steps[STRIP],
                                    const int8_t *weights, const int16_t *weight_sums,
                                    float totals[STRIP][PANEL]) {
  ShortSums sums[STRIP][2];
  EACH(t, STRIP) EACH(half, 2) sums[t][half] = -((ShortSums)read_32(weight_sums + 16 * half) << 7);
  for (int i = 0; i < GROUP; i += 4) {
    EACH(t, STRIP) EACH(half, 2) {
      Integers columns = read_32(weights + i * PANEL + 32 * half);
      sums[t][half] += (ShortSums)_mm256_maddubs_epi16(repeat_4(&bytes[t][i]), columns);
    }
  }
  EACH(t, STRIP) EACH(half, 2) {
    Floats widened = floats(_mm256_madd_epi16((Integers)sums[t][half], _mm256_set1_epi16(1)));
    float *to = &totals[t][8 * half];
    store(to, _mm256_fmadd_ps(widened, all(steps[t]), load(to)));
  }
}

APART static void short_products(const int16_t *rows, int length, const int16_t *panel, float *out,
                                 int out_stride) {
  LongSums sums[STRIP][2] = {0};
  for (int i = 0; i < length; i += 2) {
    EACH(t, STRIP) EACH(half, 2) {
      Integers columns = read_32(panel + i * PANEL + 16 * half);
      sums[t][half] += (LongSums)_mm256_madd_epi16(repeat_4(rows + t * length + i), columns);
    }
  }
  EACH(t, STRIP) EACH(half, 2) {
    store(out + t * out_stride + 8 * half, floats((Integers)sums[t][half]));
  }
}
