name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/weft-build/actions
          key: bazel-${{ hashFiles('third_party/**') }}-${{ github.sha }}
          restore-keys: bazel-${{ hashFiles('third_party/**') }}-
      - run: .ci/run
