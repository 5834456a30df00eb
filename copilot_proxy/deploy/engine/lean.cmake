# Runs at the top of llama-cpp-python's build, as CMAKE_PROJECT_llama_cpp_INCLUDE.

# That build forces these cache entries on. A plain variable of the same name hides the entry.
set(LLAMA_BUILD_COMMON OFF)
set(LLAVA_BUILD OFF)
if(DEFINED GGML_METAL)
    set(GGML_METAL ${GGML_METAL})
endif()
set(LLAMA_ALL_WARNINGS OFF)
# GCC otherwise stops to collect its garbage from 128 MB on.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=524288>)

# The arithmetic is in ggml's backends. The rest plans it, and -O3 there only costs compile time.
function(compile_the_rest_quickly)
    set(ggml ${CMAKE_SOURCE_DIR}/vendor/llama.cpp/ggml/src)
    set(llama ${CMAKE_SOURCE_DIR}/vendor/llama.cpp/src)
    optimize(ggml-base -O1 ${ggml}/ggml-backend-meta.cpp ${ggml}/ggml-opt.cpp ${ggml}/gguf.cpp)

    target_compile_options(llama PRIVATE -Og -fvisibility-inlines-hidden)
    target_precompile_headers(llama PRIVATE
        <algorithm> <cmath> <regex> <sstream> ${llama}/llama-model.h ${llama}/llama-kv-cache.h)
    # These run for each token of a prompt.
    optimize(llama -O1 ${llama}/llama-kv-cache.cpp)
    optimize(llama -O2 ${llama}/llama-vocab.cpp ${llama}/unicode.cpp)
    # Tables, which an optimizer takes ten seconds over.
    optimize(llama -O0 ${llama}/unicode-data.cpp)

    # The slowest files are listed last, where one core would compile them while the others wait.
    get_target_property(sources llama SOURCES)
    set(ordered ${sources})
    list(FILTER ordered INCLUDE REGEX "^(unicode|llama-vocab|llama-model)")
    list(APPEND ordered ${sources})
    list(REMOVE_DUPLICATES ordered)
    set_target_properties(llama PROPERTIES SOURCES "${ordered}")

    if(TARGET vendor-hash) # only llama.cpp's tools link it
        set_target_properties(vendor-hash PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
endfunction()

function(optimize target level)
    # GCC crashes on a header that was precompiled at another level.
    set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target}
        PROPERTIES COMPILE_OPTIONS ${level} SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# llama.cpp's kernel for 2 to 8 tokens reads four rows of weights at once, which defeats the
# hardware's prefetcher. Prefetching in software halves the time of a step with four streams.
function(prefetch_weights)
    if(TARGET ggml-cpu AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
        set(flags
            -fprefetch-loop-arrays
            --param=prefetch-latency=20000
            --param=simultaneous-prefetches=2000
            --param=min-insn-to-prefetch-ratio=0
            --param=prefetch-min-insn-to-mem-ratio=0)
        target_compile_options(ggml-cpu PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:${flags}>")
    endif()
endfunction()

# The targets do not exist yet.
if(NOT MSVC)
    cmake_language(DEFER CALL compile_the_rest_quickly)
    cmake_language(DEFER CALL prefetch_weights)
endif()
