// Flash attention over a half-precision KV cache, computed in single precision.
//
// A task takes query rows that share a KV head through the keys, a tile at a time. Scores have
// keys in the lanes and outputs have dimensions there, so even a single row fills every lane.
// A row's result does not depend on the other rows in the batch.
#pragma once

#include <math.h>

#include "ggml_private.h"
#include "simd.h"

namespace attention {

constexpr int TILE_KEYS = 64, MAX_HEAD = 256, MAX_ROWS = 128;
constexpr float LOG2_E = 1.44269504f;

// Adds a (ROWS x depth) times b (depth x width) to c, of which `VECTORS` vectors at a time.
template <int ROWS, int VECTORS>
INLINE void multiply_tile(const float* a, const float* b, float* c, int depth, int width) {
    Floats sums[ROWS][VECTORS];
    UNROLL
    for (int r = 0; r < ROWS; r++) {
        UNROLL
        for (int v = 0; v < VECTORS; v++) sums[r][v] = load<Floats>(c + r * width + v * LANES);
    }
    for (int k = 0; k < depth; k++) {
        UNROLL
        for (int r = 0; r < ROWS; r++) {
            UNROLL
            for (int v = 0; v < VECTORS; v++) {
                sums[r][v] = fmadd(splat(a[r * depth + k]), load<Floats>(b + k * width + v * LANES),
                                   sums[r][v]);
            }
        }
    }
    UNROLL
    for (int r = 0; r < ROWS; r++) {
        UNROLL
        for (int v = 0; v < VECTORS; v++) store(c + r * width + v * LANES, sums[r][v]);
    }
}

// Few rows take wide tiles, so that enough sums are independent to hide an FMA's latency.
template <int ROWS>
INLINE void multiply_rows(const float* a, const float* b, float* c, int depth, int width) {
    constexpr int WIDE = ROWS == 1 ? 64 / LANES : ROWS <= 3 || LANES == 16 ? 4 : 2;
    int x = 0;
    for (; x + WIDE * LANES <= width; x += WIDE * LANES)
        multiply_tile<ROWS, WIDE>(a, b + x, c + x, depth, width);
    for (; x < width; x += LANES) multiply_tile<ROWS, 1>(a, b + x, c + x, depth, width);
}

// Adds a (num_rows x depth) times b (depth x width) to c.
inline void multiply(const float* a, const float* b, float* c, int num_rows, int depth, int width) {
    int r = 0;
    for (; r + 6 <= num_rows; r += 6)
        multiply_rows<6>(a + r * depth, b, c + r * width, depth, width);
    for (; r + 3 <= num_rows; r += 3)
        multiply_rows<3>(a + r * depth, b, c + r * width, depth, width);
    for (; r < num_rows; r++) multiply_rows<1>(a + r * depth, b, c + r * width, depth, width);
}

// One thread's memory. The arrays are dense matrices of the head's real size.
struct Scratch {
    float queries[MAX_ROWS * MAX_HEAD], outputs[MAX_ROWS * MAX_HEAD];
    float scores[MAX_ROWS * TILE_KEYS];
    float tile[TILE_KEYS * MAX_HEAD], transposed[MAX_HEAD * TILE_KEYS];
    Floats totals[MAX_ROWS];  // of each row's weights so far, which are relative to its peak
    float peaks[MAX_ROWS];
    const Half* masks[MAX_ROWS];
};

// Converts a tile of keys or values, and prefetches the next.
inline void widen(const char* first, size_t stride, int size, float* tile) {
    for (int key = 0; key < TILE_KEYS; key++, first += stride) {
        for (int d = 0; d < size; d += 32)
            __builtin_prefetch(first + TILE_KEYS * stride + 2 * d, 0, 2);
        for (int d = 0; d < size; d += LANES)
            store(tile + key * size + d, load_halves(first + 2 * d));
    }
}

inline void transpose(const float* tile, int size, float* transposed) {
    for (int key = 0; key < TILE_KEYS; key += LANES) {
        for (int d = 0; d < size; d += 4) {
            Ints columns[4];
            load_transposed((const char*)(tile + key * size + d), size * sizeof(float), columns);
            UNROLL
            for (int c = 0; c < 4; c++) store(transposed + (d + c) * TILE_KEYS + key, columns[c]);
        }
    }
}

INLINE bool is_hidden(const Half* mask) {
    constexpr uint64_t FOUR_MINUS_INFINITIES = 0xFC00FC00FC00FC00;
    for (int key = 0; key < TILE_KEYS; key += 4) {
        if (load<uint64_t>(mask + key) != FOUR_MINUS_INFINITIES) return false;
    }
    return true;
}

// Turns a row's scores into weights, and rescales its earlier sums if the peak has risen.
INLINE void soften(float* scores, float& peak, Floats& total, float* output, int size) {
    Floats highest = splat(peak);
    UNROLL
    for (int key = 0; key < TILE_KEYS; key += LANES)
        highest = max(highest, load<Floats>(scores + key));
    if (float raised = largest(highest); raised > peak) {
        Floats factor = exp2(splat(peak - raised));
        for (int d = 0; d < size; d += LANES) store(output + d, load<Floats>(output + d) * factor);
        total *= factor;
        peak = raised;
    }
    Floats top = splat(peak), sum = total;
    UNROLL
    for (int key = 0; key < TILE_KEYS; key += LANES) {
        Floats weights = exp2(load<Floats>(scores + key) - top);
        store(scores + key, weights);
        sum += weights;
    }
    total = sum;
}

INLINE char* at(const ggml_tensor* tensor, int64_t i1, int64_t i2, int64_t i3) {
    return (char*)tensor->data + i1 * tensor->nb[1] + i2 * tensor->nb[2] + i3 * tensor->nb[3];
}

// Computes rows of one KV head. They are numbered by token, and then by query head.
inline void attend(const ggml_tensor* op, int64_t stream, int64_t kv_head, int64_t first_row,
                   int num_rows, Scratch& s) {
    const ggml_tensor *q = op->src[0], *k = op->src[1], *v = op->src[2], *mask = op->src[3];
    const int size = q->ne[0], group = q->ne[2] / k->ne[2];
    const float scale = load<float>(op->op_params) * LOG2_E;
    auto token = [&](int r) { return (first_row + r) / group; };
    auto head = [&](int r) { return kv_head * group + (first_row + r) % group; };

    for (int r = 0; r < num_rows; r++) {
        auto* query = (const float*)at(q, token(r), head(r), stream);
        for (int d = 0; d < size; d += LANES)
            store(s.queries + r * size + d, load<Floats>(query + d) * scale);
        s.masks[r] = (const Half*)at(mask, token(r), 0, stream % mask->ne[3]);
        s.peaks[r] = -1e30f;  // finite, as infinity minus infinity is NaN
        s.totals[r] = Floats{};
    }
    memset(s.outputs, 0, num_rows * size * sizeof(float));

    for (int64_t key = 0; key < k->ne[1]; key += TILE_KEYS) {
        int first = 0;  // under a causal mask, the first rows see the fewest tiles
        while (first < num_rows && is_hidden(s.masks[first] + key)) first++;
        if (first == num_rows) continue;
        float *scores = s.scores + first * TILE_KEYS, *outputs = s.outputs + first * size;

        for (int r = first; r < num_rows; r++) {
            UNROLL
            for (int i = 0; i < TILE_KEYS; i += LANES) {
                store(s.scores + r * TILE_KEYS + i, load_halves(s.masks[r] + key + i) * LOG2_E);
            }
        }
        widen(at(k, key, kv_head, stream), k->nb[1], size, s.tile);
        transpose(s.tile, size, s.transposed);
        multiply(s.queries + first * size, s.transposed, scores, num_rows - first, size, TILE_KEYS);
        for (int r = first; r < num_rows; r++) {
            soften(s.scores + r * TILE_KEYS, s.peaks[r], s.totals[r], s.outputs + r * size, size);
        }
        widen(at(v, key, kv_head, stream), v->nb[1], size, s.tile);
        multiply(scores, s.tile, outputs, num_rows - first, TILE_KEYS, size);
    }

    for (int r = 0; r < num_rows; r++) {
        float sum = total(s.totals[r]), factor = sum == 0 ? 0 : 1 / sum;
        auto* output = (float*)at(op, head(r), token(r), stream);
        for (int d = 0; d < size; d += LANES)
            store(output + d, load<Floats>(s.outputs + r * size + d) * factor);
    }
}

struct Kernel : ggml::cpu::tensor_traits {
    static bool covers(const ggml_tensor* op) {
        const ggml_tensor *q = op->src[0], *k = op->src[1], *v = op->src[2], *mask = op->src[3];
        bool has_alibi = op->op_params[1], has_softcap = op->op_params[2];
        bool has_sinks = op->src[4], has_row_indices = op->src[5];
        return !has_alibi && !has_softcap && !has_sinks && !has_row_indices && mask &&
               mask->ne[2] == 1 && q->type == GGML_TYPE_F32 && k->type == GGML_TYPE_F16 &&
               v->type == GGML_TYPE_F16 && ggml_are_same_shape(k, v) && k->ne[3] == q->ne[3] &&
               k->ne[1] % TILE_KEYS == 0 && q->ne[0] % 16 == 0 && q->ne[0] <= MAX_HEAD;
    }

    bool work_size(int num_threads, const ggml_tensor*, size_t& size) override {
        size = CACHE_LINE + num_threads * sizeof(Scratch);
        return true;
    }

    bool compute_forward(ggml_compute_params* params, ggml_tensor* op) override {
        const ggml_tensor *q = op->src[0], *k = op->src[1];
        int64_t num_heads = k->ne[2], rows_per_head = q->ne[1] * q->ne[2] / num_heads;
        // Each thread takes an equal run of all the rows, cut where a KV head ends.
        int64_t num_rows = ggml_nrows(q), end = num_rows * (params->ith + 1) / params->nth;
        for (int64_t row = num_rows * params->ith / params->nth, count; row < end; row += count) {
            int64_t head = row / rows_per_head, first = row % rows_per_head;
            count = min(min(end - row, rows_per_head - first), MAX_ROWS);
            attend(op, head / num_heads, head % num_heads, first, count,
                   ((Scratch*)aligned(params->wdata))[params->ith]);
        }
        return true;
    }
};

}  // namespace attention
