// Included first, it makes SIMDe stand in for the VNNI and AVX-512 instructions that a CPU lacks.
#include <immintrin.h>
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// SIMDe 0.7 lacks this one.
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps emulated_cvtph_ps
inline simde__m512 emulated_cvtph_ps(__m256i halves) {
    simde__m512 floats;
    for (int lane = 0; lane < 16; lane++) floats[lane] = _cvtsh_ss(((__v16hu)halves)[lane]);
    return floats;
}
#define __m512i simde__m512i
