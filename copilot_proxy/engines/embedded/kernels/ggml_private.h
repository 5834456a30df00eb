// What the kernels need from ggml's private headers, which are not installed with it.
// The layouts are those of the llama-cpp-python version that library.py names.
#pragma once

#include <ggml-backend.h>
#include <ggml-cpu.h>

#include <vector>

struct ggml_compute_params {
    int ith, nth;  // this thread's index, and the number of threads
    size_t wsize;
    void* wdata;  // scratch memory that all threads share
    ggml_threadpool* threadpool;
    bool use_ref;
};

struct ggml_backend_buffer_type {
    void* iface[8];
    ggml_backend_dev_t device;
    void* context;  // an extra_buffer_type
};

namespace ggml::cpu {
class tensor_traits {
  public:
    virtual ~tensor_traits();
    virtual bool work_size(int n_threads, const ggml_tensor* op, size_t& size) = 0;
    virtual bool compute_forward(ggml_compute_params* params, ggml_tensor* op) = 0;
};

class extra_buffer_type {
  public:
    virtual ~extra_buffer_type();
    virtual bool supports_op(ggml_backend_dev_t dev, const ggml_tensor* op) = 0;
    virtual tensor_traits* get_tensor_traits(const ggml_tensor* op) = 0;
};
}  // namespace ggml::cpu

std::vector<ggml_backend_buffer_type_t>& ggml_backend_cpu_get_extra_buffer_types();

extern "C" {
void ggml_barrier(ggml_threadpool* pool);
void ggml_threadpool_chunk_set(ggml_threadpool* pool, int value);
int ggml_threadpool_chunk_add(ggml_threadpool* pool, int value);
}
