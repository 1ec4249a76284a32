# Fuzzes every night, in shards, and publishes one report. A cause fails every night until it is in corpus/defects.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

env:
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      PIP_CONSTRAINT: constraints.txt
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: ./
        with:
          flags: --backend ort-cpu --backend torch-cpu --backend torch-meta --budget 20m
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}

  # Runs if the repository variable CONVFUZZ_GPU_RUNNER holds the label of a runner with a GPU.
  gpu:
    if: vars.CONVFUZZ_GPU_RUNNER != ''
    runs-on: ${{ vars.CONVFUZZ_GPU_RUNNER }}
    timeout-minutes: 60
    env:
      PIP_CONSTRAINT: constraints.txt
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: ./
        with:
          # Named, so that a backend which cannot start fails the job.
          flags: --backend ort-cuda==1.32.0 --backend torch-cuda --budget 20m
          shard: 1/1

  report:
    needs: [fuzz, gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    env:
      PIP_CONSTRAINT: constraints.txt
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: ./
        with:
          merge: true
          runtimes: ""

  # The newest release of every dependency, in place of the pinned one.
  newest:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install --upgrade --upgrade-strategy eager --editable '.[dev]'
      - run: pytest -n auto
      - if: ${{ !cancelled() }}
        uses: ./
        with:
          name: newest
          flags: --backend ort-cpu --backend torch-cpu --budget 20m
