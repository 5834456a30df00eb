// The vector operations that differ between instruction sets. The build defines one of
// KERNELS_AVX2, KERNELS_AVX_VNNI and KERNELS_AVX512_VNNI; the kernels are the same for all.
#pragma once

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

// Tiles stay in registers only if their loops are unrolled.
#define UNROLL _Pragma("GCC unroll 16")
#define INLINE inline __attribute__((always_inline))

using Half = uint16_t;

#ifdef KERNELS_AVX512_VNNI
constexpr int LANES = 16;
#define MM(name) _mm512_##name
using Bits = __m512i;
#else
constexpr int LANES = 8;
#define MM(name) _mm256_##name
using Bits = __m256i;
#endif

using Floats = float __attribute__((vector_size(4 * LANES)));
using Ints = int32_t __attribute__((vector_size(4 * LANES)));

template <class T>
INLINE T load(const void* from) {
    T value;
    memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
INLINE void store(void* to, T value) {
    memcpy(to, &value, sizeof value);
}

INLINE Floats splat(float value) { return MM(set1_ps)(value); }
INLINE Ints splat(int32_t value) { return (Ints)MM(set1_epi32)(value); }
INLINE Floats fmadd(Floats a, Floats b, Floats c) { return MM(fmadd_ps)(a, b, c); }
INLINE Floats max(Floats a, Floats b) { return MM(max_ps)(a, b); }
INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

constexpr size_t CACHE_LINE = 64;
INLINE void* aligned(void* address) { return (char*)address + -uintptr_t(address) % CACHE_LINE; }

INLINE float largest(__m256 values) {
    __m128 x = _mm_max_ps(_mm256_castps256_ps128(values), _mm256_extractf128_ps(values, 1));
    x = _mm_max_ps(x, _mm_movehl_ps(x, x));
    return _mm_cvtss_f32(_mm_max_ss(x, _mm_movehdup_ps(x)));
}

INLINE float total(__m256 values) {
    __m128 x = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
    x += _mm_movehl_ps(x, x);
    return x[0] + x[1];
}

// Loads 16 bytes from each of two addresses.
INLINE __m256i load_pair(const char* low, const char* high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load<__m128i>(low)), load<__m128i>(high),
                                   1);
}

#ifdef KERNELS_AVX512_VNNI
INLINE __m256 half_of(Floats values, int index) {
    return load<__m256>((char*)&values + 32 * index);
}
INLINE float largest(Floats x) { return largest(_mm256_max_ps(half_of(x, 0), half_of(x, 1))); }
INLINE float total(Floats x) { return total(half_of(x, 0) + half_of(x, 1)); }
INLINE Floats load_halves(const void* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
INLINE Bits load_strided(const char* from, size_t stride) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(load_pair(from, from + stride)),
                              load_pair(from + 2 * stride, from + 3 * stride), 1);
}
#else
INLINE Floats load_halves(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
INLINE Bits load_strided(const char* from, size_t stride) { return load_pair(from, from + stride); }
#endif

// Reads four 32-bit words from each of LANES rows. Lane r of columns[c] is word c of row r.
INLINE void load_transposed(const char* first_row, size_t stride, Ints columns[4]) {
    Bits rows[4];
    UNROLL
    for (int r = 0; r < 4; r++) rows[r] = load_strided(first_row + r * stride, 4 * stride);
    UNROLL
    for (int c = 0; c < 4; c += 2) {
        Bits upper =
            c ? MM(unpackhi_epi32)(rows[0], rows[1]) : MM(unpacklo_epi32)(rows[0], rows[1]);
        Bits lower =
            c ? MM(unpackhi_epi32)(rows[2], rows[3]) : MM(unpacklo_epi32)(rows[2], rows[3]);
        columns[c] = (Ints)MM(unpacklo_epi64)(upper, lower);
        columns[c + 1] = (Ints)MM(unpackhi_epi64)(upper, lower);
    }
}

// Adds to each lane the four products of its unsigned and signed bytes.
// With AVX2 the sum of two neighbouring products must fit 16 bits, or it saturates.
INLINE Ints add_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
#ifdef KERNELS_AVX2
    Bits pairs = MM(maddubs_epi16)((Bits)unsigned_bytes, (Bits)signed_bytes);
    sums += (Ints)MM(madd_epi16)(pairs, MM(set1_epi16)(1));
    asm("" : "+x"(sums));  // GCC would otherwise put off the additions, and run out of registers
    return sums;
#else
    return (Ints)MM(dpbusd_epi32)((Bits)sums, (Bits)unsigned_bytes, (Bits)signed_bytes);
#endif
}

// Returns 2 to the power x for x <= 0, within 3e-7 of it, and exactly 0 from -127 down.
INLINE Floats exp2(Floats x) {
    constexpr float ROUNDER = 0x1.8p23f + 127;  // adding it leaves round(x) + 127 in the low bits
    x = max(splat(-127.0f), x);                 // in this order, NaN stays NaN
    Floats shifted = x + ROUNDER, fraction = x - (shifted - ROUNDER);
    Floats power = splat(1.3264727e-3f);
    constexpr float TERMS[] = {9.6715129e-3f, 5.5507336e-2f, 0.24022242f, 0.69314698f, 1.0f};
    UNROLL
    for (float term : TERMS) power = fmadd(power, fraction, splat(term));
    return power * (Floats)((Ints)shifted << 23);
}
