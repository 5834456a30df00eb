// Multiplies a Q8_0 matrix by the activations of any number of tokens.
//
// Each vector lane holds one row of weights, so no horizontal sum is needed. The weights are
// transposed into that form a block at a time, as they are read, and are never copied in memory.
// A token's result does not depend on the other tokens in the batch.
#pragma once

#include "ggml_private.h"
#include "simd.h"

namespace matmul {

constexpr int BLOCK = 32;        // values that share a scale
constexpr int BLOCK_BYTES = 34;  // in Q8_0: a half-precision scale, then the values
constexpr int WORDS = BLOCK / 4;
constexpr int MAX_VECTORS = 2;  // in a panel, which has LANES rows for each
constexpr int TILE_TOKENS = 4;
constexpr size_t PAGE = 4096;

struct Activations {
    int32_t words[WORDS];
    int32_t offset;  // cancels the 128 that makes each weight unsigned
    float scale;
};

template <int VECTORS>
struct Weights {
    Ints words[VECTORS][WORDS];
    Floats scales[VECTORS];
};

INLINE __m256 magnitude(__m256 x) { return _mm256_max_ps(x, -x); }

// Returns the magnitude that a block's scale must map to 127.
INLINE float range_of(const __m256 x[4]) {
    __m256 range = {};
    UNROLL
    for (int i = 0; i < 4; i++) {
        range = _mm256_max_ps(range, magnitude(x[i]));
#ifdef KERNELS_AVX2
        // Two neighbours must round to a sum of at most 128, as 255 times more would saturate.
        // That costs less accuracy than 7-bit activations, and less time than moving the signs.
        __m256 pairs = x[i] + _mm256_permute_ps(x[i], 0b10110001);
        range = _mm256_max_ps(range, magnitude(pairs) * (127 / 127.99f));
#endif
    }
    return largest(range);
}

INLINE void quantize(const float* values, Activations& block) {
    __m256 x[4];
    UNROLL
    for (int i = 0; i < 4; i++) x[i] = load<__m256>(values + 8 * i);
    if (!__builtin_isfinite(total(x[0] + x[1] + x[2] + x[3]))) {
        block = {{}, 0, __builtin_nanf("")};  // by which a damaged model is noticed
        return;
    }
    float range = range_of(x), factor = range > 1e-30f ? 127 / range : 0;
    __m256i q[4];
    __m256 sum = {};
    UNROLL
    for (int i = 0; i < 4; i++) {
        q[i] = _mm256_cvtps_epi32(x[i] * factor);
        sum += _mm256_cvtepi32_ps(q[i]);
    }
    __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(q[0], q[1]), _mm256_packs_epi32(q[2], q[3]));
    // Packing interleaves the halves of its vectors.
    store(block.words,
          _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    block.offset = -128 * total(sum);
    block.scale = range / 127;
}

template <int VECTORS>
INLINE void transpose(const char* first_row, size_t stride, Weights<VECTORS>& weights) {
    UNROLL
    for (int v = 0; v < VECTORS; v++, first_row += LANES * stride) {
        Half scales[LANES];
        UNROLL
        for (int r = 0; r < LANES; r++) scales[r] = load<Half>(first_row + r * stride);
        weights.scales[v] = load_halves(scales);
        UNROLL
        for (int w = 0; w < WORDS; w += 4) {
            Ints columns[4];
            load_transposed(first_row + sizeof(Half) + 4 * w, stride, columns);
            UNROLL
            for (int c = 0; c < 4; c++) weights.words[v][w + c] = columns[c] ^ int32_t(0x80808080);
        }
    }
}

template <int TOKENS, int VECTORS>
INLINE void multiply_tile(const Weights<VECTORS>& weights, const Activations* tokens,
                          Floats (*sums)[VECTORS]) {
    Ints dots[TOKENS][VECTORS];
    UNROLL
    for (int t = 0; t < TOKENS; t++) {
        UNROLL
        for (int v = 0; v < VECTORS; v++) dots[t][v] = splat(tokens[t].offset);
    }
    UNROLL
    for (int w = 0; w < WORDS; w++) {
        UNROLL
        for (int t = 0; t < TOKENS; t++) {
            UNROLL
            for (int v = 0; v < VECTORS; v++) {
                dots[t][v] =
                    add_products(dots[t][v], weights.words[v][w], splat(tokens[t].words[w]));
            }
        }
    }
    UNROLL
    for (int t = 0; t < TOKENS; t++) {
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            sums[t][v] =
                fmadd(to_floats(dots[t][v]), weights.scales[v] * tokens[t].scale, sums[t][v]);
        }
    }
}

// Multiplies a panel by every token, and meanwhile prefetches the panel at `next`.
template <int VECTORS>
void multiply_panel(const char* panel, const char* next, int64_t num_blocks,
                    const Activations* tokens, int64_t num_tokens, Floats (*sums)[VECTORS]) {
    memset(sums, 0, num_tokens * sizeof *sums);
    for (int64_t b = 0; b < num_blocks; b++, tokens += num_tokens) {
        constexpr int STEP = VECTORS * LANES * BLOCK_BYTES;
        UNROLL
        for (int byte = 0; byte < STEP; byte += 64)
            __builtin_prefetch(next + b * STEP + byte, 0, 2);
        Weights<VECTORS> weights;
        transpose(panel + b * BLOCK_BYTES, num_blocks * BLOCK_BYTES, weights);
        int64_t t = 0;
        for (; t + TILE_TOKENS <= num_tokens; t += TILE_TOKENS) {
#ifndef KERNELS_AVX512_VNNI
            asm("" : "+m"(weights));  // 16 registers cannot hold them, so do not try to
#endif
            multiply_tile<TILE_TOKENS>(weights, tokens + t, sums + t);
        }
        for (; t < num_tokens; t++) multiply_tile<1>(weights, tokens + t, sums + t);
    }
}

// Threads claim runs of panels. With single ones they would contend for the counter, and for the
// cache lines of the result. The runs shrink so that the threads finish together: one that waits
// long falls asleep, and is late for the next operation.
INLINE int64_t run_length(int64_t panels_left, int num_threads) {
    return 1 + panels_left / (4 * num_threads);
}

struct Kernel : ggml::cpu::tensor_traits {
    static bool covers(const ggml_tensor* op) {
        const ggml_tensor *weights = op->src[0], *input = op->src[1];
        bool has_hint = op->op_params[1], is_repacked = weights->extra;
        return weights->type == GGML_TYPE_Q8_0 && input->type == GGML_TYPE_F32 && !has_hint &&
               !is_repacked && weights->ne[1] >= MAX_VECTORS * LANES &&
               weights->ne[2] * weights->ne[3] == 1 && ggml_is_contiguous(weights) &&
               ggml_is_contiguous(input) && ggml_is_contiguous(op);
    }

    // The threads' sums lie a page apart. Each is written for every block, and sharing a cache line
    // with another core, or a page with its prefetcher, undoes the gain of a second thread.
    static size_t sums_size(const ggml_tensor* op) {
        return ggml_nrows(op) * sizeof(Floats[MAX_VECTORS]) + PAGE;
    }

    // The scratch memory holds each thread's sums, and then the activations by block and token.
    bool work_size(int num_threads, const ggml_tensor* op, size_t& size) override {
        size_t per_token = op->src[1]->ne[0] / BLOCK * sizeof(Activations);
        size = CACHE_LINE + num_threads * sums_size(op) + ggml_nrows(op) * per_token;
        return true;
    }

    bool compute_forward(ggml_compute_params* params, ggml_tensor* op) override {
        // Few tokens are bound by memory, which narrow panels read faster.
        ggml_nrows(op) < TILE_TOKENS ? multiply<1>(params, op) : multiply<MAX_VECTORS>(params, op);
        return true;
    }

    template <int VECTORS>
    static void multiply(ggml_compute_params* params, ggml_tensor* op) {
        constexpr int PANEL_ROWS = VECTORS * LANES;
        const ggml_tensor *weights = op->src[0], *input = op->src[1];
        int64_t num_rows = op->ne[0], num_tokens = ggml_nrows(op),
                num_blocks = input->ne[0] / BLOCK;
        auto* scratch = (char*)aligned(params->wdata);
        auto* sums = (Floats(*)[VECTORS])(scratch + params->ith * sums_size(op));
        auto* tokens = (Activations*)(scratch + params->nth * sums_size(op));

        int64_t share = ceil_div(num_blocks, params->nth);
        for (int64_t t = 0; t < num_tokens; t++) {
            for (int64_t b = params->ith * share; b < min(num_blocks, (params->ith + 1) * share);
                 b++) {
                quantize((const float*)input->data + (t * num_blocks + b) * BLOCK,
                         tokens[b * num_tokens + t]);
            }
        }
        int64_t num_panels = ceil_div(num_rows, PANEL_ROWS);
        int64_t run = run_length(num_panels, params->nth);
        if (params->ith == 0) ggml_threadpool_chunk_set(params->threadpool, params->nth * run);
        ggml_barrier(params->threadpool);

        // The last panel overlaps the one before it, and writes the same values there.
        auto first_row = [&](int64_t panel) {
            return min(panel * PANEL_ROWS, num_rows - PANEL_ROWS);
        };
        auto address = [&](int64_t panel) {
            return (char*)weights->data + first_row(panel) * weights->nb[1];
        };
        int64_t end = (params->ith + 1) * run;
        for (int64_t panel = end - run, next; panel < num_panels; panel = next) {
            next = panel + 1;
            if (next == end) {
                run = run_length(num_panels - end, params->nth);
                next = ggml_threadpool_chunk_add(params->threadpool, run);
                end = next + run;
            }
            multiply_panel(address(panel), address(next), num_blocks, tokens, num_tokens, sums);
            for (int64_t t = 0; t < num_tokens; t++) {
                memcpy((float*)op->data + t * num_rows + first_row(panel), sums[t], sizeof *sums);
            }
        }
    }
};

}  // namespace matmul
