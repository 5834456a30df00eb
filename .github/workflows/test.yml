# Checked with actionlint. It has not run on GitHub yet, and nothing has run on macOS or Windows.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    # The image has a C++ compiler, Chrome, Node.js and conda, with which tests install the rest.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # The last is the default. A test serves a completion on the first.
          python-version: |
            3.10
            3.11
      # pip's cache is left out: llama.cpp is built for one runner's CPU, and the next may differ.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('copilot_proxy/catalogue.py') }}
      - name: Make room for PyTorch, and put conda on PATH
        run: |
          sudo rm -rf /usr/local/lib/android
          echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - run: sudo apt-get update && sudo apt-get install --yes libsimde-dev
      - run: scripts/test

  # The way that a user of pipx goes, and then the tests that need no Linux tools.
  desktops:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install . hypothesis pytest pytest-xdist
      - run: copilot-proxy build-engine
      - name: Serve a completion in the background
        run: |
          copilot-proxy start --model smollm2-135m --device cpu --workspace copilot_proxy
          copilot-proxy doctor
          copilot-proxy stop
      - run: pytest --quick tests/languages tests/trim tests/prompt tests/network
