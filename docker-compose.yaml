# ./launch.sh fills in these variables from .env and the model directory. With the .env that
# ./setup.sh writes, plain `docker compose up` works too. Needs Compose 1.28 or later.

x-model: &model
  type: bind
  source: ${MODEL_DIR:-./models}
  target: /model
  read_only: true

x-keys: &keys
  type: bind
  source: ${KEYS_DIR:-./docker}
  target: /keys
  read_only: true

x-gpus: &gpus
  resources:
    reservations:
      devices:
        - driver: nvidia
          count: all
          capabilities: [gpu]

x-api-environment: &api-environment
  # The same port inside and out, so that the address that the server prints is the right one.
  COPILOT_PROXY_PORT: ${COPILOT_PROXY_PORT:-5000}
  COPILOT_PROXY_PUBLISHED_ON: ${COPILOT_PROXY_HOST:-127.0.0.1}
  COPILOT_PROXY_CONTEXT: ${COPILOT_PROXY_CONTEXT:-}
  COPILOT_PROXY_FAMILY: ${COPILOT_PROXY_FAMILY:-}
  COPILOT_PROXY_LATENCY_BUDGET: ${COPILOT_PROXY_LATENCY_BUDGET:-}
  COPILOT_PROXY_WITHOUT: ${COPILOT_PROXY_WITHOUT:-}
  COPILOT_PROXY_MIN_CONFIDENCE: ${COPILOT_PROXY_MIN_CONFIDENCE:-}
  COPILOT_PROXY_DISABLE_LANGUAGE: ${COPILOT_PROXY_DISABLE_LANGUAGE:-}
  COPILOT_PROXY_COMMIT_MESSAGES: ${COPILOT_PROXY_COMMIT_MESSAGES:-}
  COPILOT_PROXY_ALLOW_ANONYMOUS: ${COPILOT_PROXY_ALLOW_ANONYMOUS:-}
  COPILOT_PROXY_ALLOW_ORIGIN: ${COPILOT_PROXY_ALLOW_ORIGIN:-}
  COPILOT_PROXY_RATE_LIMIT: ${COPILOT_PROXY_RATE_LIMIT:-}
  COPILOT_PROXY_MAX_REQUESTS: ${COPILOT_PROXY_MAX_REQUESTS:-}
  COPILOT_PROXY_MAX_QUEUE: ${COPILOT_PROXY_MAX_QUEUE:-}
  COPILOT_PROXY_DEADLINE: ${COPILOT_PROXY_DEADLINE:-}
  # A keys file that is named and not mounted stops the server, which must not come up open.
  # ./launch.sh empties the second variable; Compose 1 cannot make it the default of the first.
  COPILOT_PROXY_KEYS_FILE: ${KEYS_FILE_IN_CONTAINER:-}${COPILOT_PROXY_KEYS_FILE:-}
  HF_ENDPOINT:
  HF_TOKEN:

x-api: &api
  extends:
    file: ${OWNER_FILE:-docker/owner.yaml}
    service: owner
  ports:
    - "${COPILOT_PROXY_HOST:-127.0.0.1}:${COPILOT_PROXY_PORT:-5000}:${COPILOT_PROXY_PORT:-5000}"
  restart: unless-stopped
  stop_grace_period: 30s  # it first finishes the requests that it has
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, python, /usr/local/bin/check_health.py]
    interval: 10s
    timeout: 5s
    start_period: 30m

services:
  triton:
    profiles: [gpu]
    image: copilot-proxy-triton:${TRITON_IMAGE:-fastertransformer}
    build:
      context: .
      dockerfile: docker/triton-${TRITON_IMAGE:-fastertransformer}.Dockerfile
      args:
        SM: ${TRITON_SM:-60,61,70,75,80,86,90}
    # No ports: Triton has no authentication, and only the proxy needs it.
    environment:
      CUDA_VISIBLE_DEVICES: ${GPUS:-0}
      CUDA_DEVICE_ORDER: ${CUDA_DEVICE_ORDER:-PCI_BUS_ID}
      HF_ENDPOINT:
      HF_TOKEN:
    volumes:
      - *model
      - ${HF_CACHE_DIR:-./.hf_cache}:/root/.cache/huggingface
    shm_size: 2gb
    # Not on-failure: FauxPilot's backend exits with status 0 when it fails.
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8000/v2/health/ready"]
      interval: 5s
      timeout: 5s
      # A large model loads for minutes, and FauxPilot's Python models download first.
      start_period: 30m
    deploy: *gpus

  copilot_proxy:
    <<: *api
    profiles: [gpu]
    build:
      context: .
      dockerfile: docker/proxy.Dockerfile
      target: proxy
    environment:
      <<: *api-environment
      COPILOT_PROXY_ENGINE: triton
      COPILOT_PROXY_UPSTREAM: ${TRITON_UPSTREAM:-triton:8001}
      COPILOT_PROXY_TOKENIZER: ${TRITON_TOKENIZER:-}
      COPILOT_PROXY_MAX_JOBS: ${COPILOT_PROXY_MAX_JOBS:-}
      # Docker hands its proxy settings to containers, and gRPC would use them to reach Triton.
      no_grpc_proxy: triton
    volumes:
      - *model
      - *keys
    depends_on:
      triton:
        condition: service_healthy

  embedded:
    <<: *api
    profiles: [cpu]
    build:
      context: .
      dockerfile: docker/proxy.Dockerfile
      target: embedded
    environment:
      <<: *api-environment
      COPILOT_PROXY_MODEL: ${EMBEDDED_MODEL:-}
      COPILOT_PROXY_THREADS: ${COPILOT_PROXY_THREADS:-}
      COPILOT_PROXY_SLOTS: ${COPILOT_PROXY_SLOTS:-}
    volumes:
      - *model
      - *keys
      - downloads:/home/copilot/.cache

  vllm:
    profiles: [vllm]
    image: vllm/vllm-openai:${VLLM_TAG:-v0.35.0}
    entrypoint: [vllm, serve]
    # No ports: only the proxy needs it.
    command: >-
      ${VLLM_MODEL:-/model} --host 0.0.0.0 --port 8000 --enable-prefix-caching
      --tensor-parallel-size ${VLLM_NUM_GPUS:-1} ${VLLM_FLAGS:-}
    environment:
      CUDA_VISIBLE_DEVICES: ${GPUS:-0}
      CUDA_DEVICE_ORDER: PCI_BUS_ID
      VLLM_API_KEY: ${COPILOT_PROXY_UPSTREAM_KEY:-}
      VLLM_NO_USAGE_STATS: "1"
      HF_ENDPOINT:
      HF_TOKEN:
    volumes:
      - *model
      - ${HF_CACHE_DIR:-./.hf_cache}:/root/.cache/huggingface
    shm_size: 16gb
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8000/health"]
      interval: 5s
      timeout: 5s
      start_period: 30m
    deploy: *gpus

  vllm_proxy:
    <<: *api
    profiles: [vllm]
    build:
      context: .
      dockerfile: docker/proxy.Dockerfile
      target: proxy
    environment:
      <<: *api-environment
      COPILOT_PROXY_ENGINE: openai
      COPILOT_PROXY_UPSTREAM: http://vllm:8000
      COPILOT_PROXY_UPSTREAM_KEY: ${COPILOT_PROXY_UPSTREAM_KEY:-}
      COPILOT_PROXY_MAX_JOBS: ${COPILOT_PROXY_MAX_JOBS:-}
    # vLLM names its hub id or /model, and the proxy takes the tokenizer from there.
    volumes:
      - *model
      - *keys
      - downloads:/home/copilot/.cache
    depends_on:
      vllm:
        condition: service_healthy

  # docker compose run --rm --user "$(id -u):$(id -g)" converter convert SOURCE --to ft --out /models/NAME
  converter:
    profiles: [convert]
    build:
      context: .
      dockerfile: converter/Dockerfile
    environment:
      HF_ENDPOINT:
      HF_TOKEN:
    volumes:
      - ./models:/models
      - checkpoints:/cache

volumes:
  checkpoints:
  downloads:
