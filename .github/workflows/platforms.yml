# The checks of `.ci/emulated`, on real machines.
name: platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.11", "3.12", "3.14"]
        include:
          - os: macos-15-intel
            python: "3.11"
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --only-binary llvmlite -e ".[native,test]"
      - name: Self-test
        run: python -m pijit env && python -m pijit env | grep "self-test passed"
      - name: Conformance
        run: python tests/conformance/run.py --native 0.7
      - name: Tests
        run: python -m pytest -n 2 -m "not installs" @.ci/platform-tests tests/test_self_test.py

  # llvmlite has no wheel for musl, so this covers O0 and the evaluator.
  musl:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: |
          docker run --rm -v "$PWD:/pijit" -w /pijit python:3.14-alpine sh -ec '
            pip install -e ".[test]"
            python tests/conformance/run.py --compiled 0.7
            python -m pytest -n 2 tests/test_platforms.py tests/test_threads.py tests/test_interruptions.py'
