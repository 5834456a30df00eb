// Offers the kernels to ggml's CPU backend, which asks its extra buffer types about every
// operation. An operation that no kernel covers is computed by ggml as usual.

#include "attention.h"
#include "matmul.h"

namespace {

struct Extension : ggml::cpu::extra_buffer_type {
    bool is_enabled = false;
    matmul::Kernel matmul;
    attention::Kernel attention;

    bool supports_op(ggml_backend_dev_t, const ggml_tensor*) override { return false; }

    ggml::cpu::tensor_traits* get_tensor_traits(const ggml_tensor* op) override {
        if (!is_enabled) return nullptr;
        if (op->op == GGML_OP_MUL_MAT && matmul.covers(op)) return &matmul;
        if (op->op == GGML_OP_FLASH_ATTN_EXT && attention.covers(op)) return &attention;
        return nullptr;
    }
};

Extension* register_extension() {
    // llama.cpp tries to store weights in each type on a list that ggml makes at the first request.
    // Ours stores nothing, so that list is made before it joins.
    void* list_types = ggml_backend_reg_get_proc_address(ggml_backend_cpu_reg(),
                                                         "ggml_backend_dev_get_extra_bufts");
    ((ggml_backend_dev_get_extra_bufts_t)list_types)(nullptr);
    auto* extension = new Extension;  // never freed, as a pass may still run at exit
    ggml_backend_cpu_get_extra_buffer_types().push_back(
        new ggml_backend_buffer_type{{}, nullptr, extension});
    return extension;
}

Extension* const extension = register_extension();

}  // namespace

#define EXPORT extern "C" __attribute__((visibility("default")))

// Call it only while no pass is running.
EXPORT void kernels_enable(bool is_enabled) { extension->is_enabled = is_enabled; }

EXPORT bool kernels_cover(const ggml_tensor* op) { return extension->get_tensor_traits(op); }
