# The README's two commands, on each system. `.ci/run` is the whole check, and is for Debian.
name: systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  readme:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-latest, python: python3, bin: .venv/bin }
          - { system: macos-latest, python: python3, bin: .venv/bin }
          - { system: windows-latest, python: python, bin: .venv/Scripts }
    name: ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      PYTHON: ${{ matrix.python }}
      BIN: ${{ matrix.bin }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install, and build with the runner's compiler
        run: |
          "$PYTHON" -m venv .venv && "$BIN/pip" install ".[compiler]" && "$BIN/rnngen" build
      - name: Build with Zig, as a machine without a compiler would
        if: ${{ !cancelled() }}
        env:
          CC: zig cc
        run: |
          "$BIN/rnngen" build --portable -o "$RUNNER_TEMP/zig"
      - name: Test
        if: ${{ !cancelled() }}
        run: |
          "$PYTHON" -m venv .venv && "$BIN/pip" install -e ".[test]" && "$BIN/pytest"
