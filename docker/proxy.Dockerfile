# Two images: `proxy` stands in front of Triton or vLLM, and `embedded` adds llama.cpp for the CPU.
# Our own source comes last in each, so that a change to it installs and compiles nothing again.
FROM python:3.12.11-slim-bookworm AS base
COPY docker/certificates/ /usr/local/share/ca-certificates/
# Workspaces are mounted at their own paths, which may lie under /root.
RUN update-ca-certificates \
    && useradd --uid 10001 --create-home copilot \
    && cd /home/copilot \
    && install -d -o copilot .cache .config .config/git \
    && chmod a+x /root
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
    PIP_NO_CACHE_DIR=1 \
    PIP_ROOT_USER_ACTION=ignore \
    PYTHONUNBUFFERED=1
WORKDIR /src

FROM base AS requirements
COPY pyproject.toml ./
RUN python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; print(*project["dependencies"], *project["optional-dependencies"].get("engine", []), sep="\n")' > all.txt \
    && grep -o '^llama-cpp-python[^;]*' all.txt > engine.txt \
    && grep -v '^llama-cpp-python' all.txt > proxy.txt

FROM base AS packages
COPY --from=requirements /src/proxy.txt ./
# Most bytecode would never be loaded. The images below compile what the server imports.
RUN pip install --no-compile --requirement proxy.txt

FROM base AS application
RUN pip install "hatchling>=1.27"
COPY . ./
RUN pip install --no-deps --no-build-isolation --no-compile --prefix /application . \
    && install -m 755 docker/check_health.py /application/bin/

FROM packages AS proxy
COPY --from=application /application /usr/local
RUN python -c 'import copilot_proxy.cli, copilot_proxy.server, tritonclient.grpc.aio; from transformers import AutoTokenizer, GPT2Tokenizer'
USER copilot
WORKDIR /home/copilot
# FauxPilot's directories hold no tokenizer, and its proxy needed no network to start.
RUN python -c 'from copilot_proxy.engines.tokenizers.checkpoint import CODEGEN, load_tokenizer; load_tokenizer(CODEGEN)' \
    || echo "CodeGen's tokenizer will be fetched when the proxy first needs it."
CMD ["copilot-proxy", "serve", "--host", "0.0.0.0"]

FROM base AS engine
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ make \
    && rm -rf /var/lib/apt/lists/*
COPY --from=requirements /src/engine.txt ./
COPY copilot_proxy/deploy/engine/lean.cmake ./
# Not native, so that the image runs on other machines: on x86 this asks for AVX2 and no more.
RUN CMAKE_ARGS="-DCMAKE_PROJECT_llama_cpp_INCLUDE=/src/lean.cmake -DGGML_NATIVE=OFF" \
    pip install --no-deps --prefix /engine --requirement engine.txt

# The image has no compiler, so it gets our kernels for every instruction set.
FROM engine AS kernels
RUN cp -a /engine/. /usr/local && pip install platformdirs
COPY --from=application /application /application
RUN cd /application/lib/*/site-packages \
    && python -B -m copilot_proxy.engines.embedded.kernels.library \
        "$PWD/copilot_proxy/engines/embedded/kernels"

FROM packages AS embedded
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=engine /engine /usr/local
COPY --from=requirements /src/engine.txt ./
# llama.cpp is there already, so this adds only what its bindings import.
RUN pip install --requirement engine.txt
COPY --from=kernels /application /usr/local
RUN python -c 'import copilot_proxy.cli, copilot_proxy.server, copilot_proxy.engines.embedded.engine'
USER copilot
WORKDIR /home/copilot
CMD ["copilot-proxy", "serve", "--host", "0.0.0.0"]
