# Builds each platform's files and keeps them as artifacts of the run. Nothing is published.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  package:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: win32-x64, runner: windows-2025 }
          - { platform: win32-arm64, runner: windows-11-arm }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - run: ./package --out dist ${{ matrix.platform }}
      - name: Check that the Linux wheel is for glibc 2.17
        if: runner.os == 'Linux'
        run: ls dist/*manylinux_2_17_*.whl
      - name: Install the packages, and fix a test with each
        run: PACKAGES_DIST=dist python -m pytest tests/packages/test_installs.py
      - uses: actions/upload-artifact@v7
        with:
          name: testmend-${{ matrix.platform }}
          path: dist/
          if-no-files-found: error
