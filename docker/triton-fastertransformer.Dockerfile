# Triton with the last commits of FasterTransformer and its backend. Their last releases (5.3, v1.4)
# accumulate GPT-J's attention in fp16, which CodeGen overflows (mended by 7921074), run on after
# every row has ended (c6e8f60), and do not tell the client of a failed run (the backend's fd0e2e1).
FROM nvcr.io/nvidia/tritonserver:22.12-py3 AS build
COPY docker/certificates/ /usr/local/share/ca-certificates/
RUN update-ca-certificates \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        build-essential git python3-dev python3-pip rapidjson-dev \
    && rm -rf /var/lib/apt/lists/* \
    && pip3 install --no-cache-dir --cert /etc/ssl/certs/ca-certificates.crt cmake==3.24.3

# The backend's own build follows branches, which can move, so each source is fetched by commit.
# FasterTransformer looks for Triton's headers in ../repo-core-src: keep these folders' names.
WORKDIR /src
RUN fetch() { \
        git init --quiet "$1" \
        && git -C "$1" fetch --quiet --depth 1 "https://github.com/$2.git" "$3" \
        && git -C "$1" checkout --quiet FETCH_HEAD; \
    } \
    && fetch backend triton-inference-server/fastertransformer_backend c6936c39be6fc57c161db34cfe5c45d1bef81ee2 \
    && fetch repo-ft-src NVIDIA/FasterTransformer df4a7534860137e060e18d2ebf019906120ea204 \
    && fetch repo-ft-src/3rdparty/cutlass NVIDIA/cutlass cc85b64cf676c45f98a17e3a47c0aafcf817f088 \
    && fetch repo-core-src triton-inference-server/core 82eb13d7f3fcadf3b4151467bca13196fcfb78a7 \
    && fetch repo-common-src triton-inference-server/common 5313d0be99204c89ab696023534043f2ba535868 \
    && fetch repo-backend-src triton-inference-server/backend 649636381c948895c3f86b8475a4d67ad1a63fc0

# The GPUs to compile for. launch.sh narrows this to the ones that it finds.
ARG SM=60,61,70,75,80,86,90
RUN cmake -S backend -B build \
        -DCMAKE_BUILD_TYPE=Release -DSM="$SM" -DENABLE_FP8=OFF -DGIT_AUTOCLONE_CUTLASS=OFF \
        -DFETCHCONTENT_SOURCE_DIR_REPO-FT="$PWD/repo-ft-src" \
        -DFETCHCONTENT_SOURCE_DIR_REPO-CORE="$PWD/repo-core-src" \
        -DFETCHCONTENT_SOURCE_DIR_REPO-COMMON="$PWD/repo-common-src" \
        -DFETCHCONTENT_SOURCE_DIR_REPO-BACKEND="$PWD/repo-backend-src" \
    && cmake --build build --target triton-fastertransformer-backend --parallel "$(nproc)" \
    && mkdir out \
    && find build \( -name libtriton_fastertransformer.so -o -name libtransformer-shared.so \) \
        -exec cp {} out \;

FROM nvcr.io/nvidia/tritonserver:22.12-py3
COPY --from=build /src/out/libtriton_fastertransformer.so /src/out/libtransformer-shared.so /opt/tritonserver/backends/fastertransformer/
# The backend's makers found this mode less likely to hang.
ENV NCCL_LAUNCH_MODE=GROUP
# Left to itself, mpirun pins a rank, and so all of its threads, to one core.
CMD ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", "1", "/opt/tritonserver/bin/tritonserver", "--model-repository=/model"]
