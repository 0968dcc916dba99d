name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # .ci/run expects Debian, whose Chromium is not a snap. The sandbox needs namespaces, and orphans need a reaper.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Add what the image lacks
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends python3-venv
          rustup component add clippy rustfmt
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  others:
    name: ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: windows-2025, binary: target/debug/testmend.exe }
          - { runner: macos-15, binary: target/debug/testmend }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - id: build
        run: cargo build --locked --all-targets
      - run: cargo test --locked
      - run: rustup component add clippy && cargo clippy --locked --all-targets -- -D warnings
      - name: Run the binary's own tests
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: python -m pytest tests/platforms
        env:
          TESTMEND_BIN: ${{ github.workspace }}/${{ matrix.binary }}
      - name: Package the binary, and install the packages
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: |
          TESTMEND_BIN=${{ matrix.binary }} ./package
          PACKAGES_DIST=dist python -m pytest tests/packages/test_installs.py
