name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    name: Linters, every test, packaging and the fuzzer
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
      - run: .ci/run

  core:
    name: Core tests, ${{ matrix.system }}, ${{ matrix.stack }}
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest, macos-latest]
        stack: [oldest, newest]
        exclude:
          - { system: macos-latest, stack: oldest }
        include:
          - { system: macos-15-intel, stack: oldest } # TensorFlow 2.10 has no wheel for Apple's processors.
    runs-on: ${{ matrix.system }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.stack == 'oldest' && '3.10' || '3.13' }}
      - if: matrix.stack == 'oldest'
        run: |
          python scripts/floors > floors.txt
          echo "PIP_CONSTRAINT=floors.txt" >> "$GITHUB_ENV"
      - run: python -m pip install -e ".[test]"
      - run: python -m pytest -n auto --dist worksteal --core --slow

  wheels:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: scripts/build-wheels
      - uses: actions/upload-artifact@v7
        with:
          name: wheels
          path: dist
