// With VNNI, one instruction multiplies, widens and sums for a whole panel. Its result comes late,
// so each token has two sums, which take turns.
#pragma once

static inline __m512i repeat_4(const void *from) { return _mm512_set1_epi32(four_bytes(from)); }

static inline __m512 together(const __m512i sums[2]) {
  return _mm512_cvtepi32_ps(_mm512_add_epi32(sums[0], sums[1]));
}

APART static void add_byte_products(const uint8_t bytes[STRIP][GROUP], const float steps[STRIP],
                                    const int8_t *weights, const int16_t *weight_sums,
                                    float totals[STRIP][PANEL]) {
  __m512i sums[STRIP][2];
  EACH(t, STRIP) {
    sums[t][0] = _mm512_madd_epi16(_mm512_loadu_si512(weight_sums), _mm512_set1_epi16(-128));
    sums[t][1] = _mm512_setzero_si512();
  }
  EACH(i, GROUP / 8) EACH(turn, 2) EACH(t, STRIP) {
    int at = 8 * i + 4 * turn;
    __m512i columns = _mm512_loadu_si512(weights + at * PANEL);
    sums[t][turn] = _mm512_dpbusd_epi32(sums[t][turn], repeat_4(&bytes[t][at]), columns);
  }
  EACH(t, STRIP) {
    __m512 before = _mm512_loadu_ps(totals[t]), step = _mm512_set1_ps(steps[t]);
    _mm512_storeu_ps(totals[t], _mm512_fmadd_ps(together(sums[t]), step, before));
  }
}

APART static void short_products(const int16_t *rows, int length, const int16_t *panel, float *out,
                                 int out_stride) {
  __m512i sums[STRIP][2];
  EACH(t, STRIP) EACH(turn, 2) sums[t][turn] = _mm512_setzero_si512();
  for (int i = 0; i < length; i += 4) {
    EACH(turn, 2) EACH(t, STRIP) {
      int at = i + 2 * turn;
      __m512i columns = _mm512_loadu_si512(panel + at * PANEL);
      sums[t][turn] = _mm512_dpwssd_epi32(sums[t][turn], repeat_4(rows + t * length + at), columns);
    }
  }
  EACH(t, STRIP) _mm512_storeu_ps(out + t * out_stride, together(sums[t]));
}
