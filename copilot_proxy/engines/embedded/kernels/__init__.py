"""Our x86 kernels for Q8_0 matrices and attention, which llama.cpp runs in place of its own."""
