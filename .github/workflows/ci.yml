---
name: CI

"on":
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  GB10_PYTHON: python3  # the one from setup-python

jobs:
  quick:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make quick

  list:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      labs: ${{ steps.list.outputs.labs }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: echo "labs=$(python3 -m scripts.run_tests list)" >>"$GITHUB_OUTPUT"

  lab:
    needs: list
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.list.outputs.labs) }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the story `takeover` installs with an earlier commit
      # The last one becomes python3. The story `packages` uses all three.
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.11
            3.13
            3.12
      - name: Make room for the installs of the real engine
        if: startsWith(matrix.name, 'real')
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: make "$TARGET" NAME="$NAME"
        env:
          TARGET: ${{ matrix.target }}
          NAME: ${{ matrix.name }}
          GB10_PACKAGE_PYTHONS: python3.13 python3.12 python3.11

  dist:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error
