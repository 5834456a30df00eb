# Two images: `proxy` stands in front of Triton or vLLM, and `embedded` adds llama.cpp for the CPU.
FROM python:3.12.11-slim-bookworm AS packages
COPY docker/certificates/ /usr/local/share/ca-certificates/
RUN update-ca-certificates && useradd --uid 10001 --create-home copilot
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
    PIP_NO_CACHE_DIR=1 \
    PIP_ROOT_USER_ACTION=ignore \
    PYTHONUNBUFFERED=1
WORKDIR /src
COPY pyproject.toml ./
RUN python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' > all.txt \
    && grep '^llama-cpp-python' all.txt > engine.txt \
    && grep -v '^llama-cpp-python' all.txt > proxy.txt \
    && pip install --requirement proxy.txt

FROM packages AS proxy
COPY . ./
RUN pip install --no-deps .
USER copilot
WORKDIR /home/copilot
# FauxPilot's directories hold no tokenizer, and its proxy needed no network to start.
RUN mkdir -p .cache \
    && { python -c 'from copilot_proxy.engines.tokenizers.checkpoint import CODEGEN, load_tokenizer; load_tokenizer(CODEGEN)' \
    || echo "CodeGen's tokenizer will be fetched when the proxy first needs it."; }
CMD ["copilot-proxy", "serve", "--host", "0.0.0.0"]

FROM packages AS engine
RUN apt-get update \
    && apt-get install --yes --no-install-recommends build-essential \
    && rm -rf /var/lib/apt/lists/*
COPY copilot_proxy/deploy/engine/lean.cmake ./
# Not native, so that the image runs on other machines: on x86 this asks for AVX2 and no more.
RUN CMAKE_ARGS="-DCMAKE_PROJECT_llama_cpp_INCLUDE=/src/lean.cmake -DGGML_NATIVE=OFF" \
    pip wheel --wheel-dir /wheels --requirement engine.txt

FROM proxy AS embedded
USER root
COPY --from=engine /wheels /wheels
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-index --find-links /wheels llama-cpp-python
USER copilot
