# Fuzzes every night, in shards, and publishes one report. docs/nightly.md says how to adapt it.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

env:
  BUDGET: 20m
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      seed: ${{ steps.date.outputs.seed }}
    steps:
      # Once for all jobs, so that shards which start on either side of midnight agree.
      - id: date
        run: echo "seed=$(date -u +%Y%m%d)" >> "$GITHUB_OUTPUT"

  fuzz:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/campaign
        with:
          name: cpu-${{ matrix.shard }}
          seed: ${{ needs.plan.outputs.seed }}
          flags: --backend ort-cpu --backend torch-cpu --backend torch-meta --shard ${{ matrix.shard }}/${{ strategy.job-total }}

  # Runs if the repository variable CONVFUZZ_GPU_RUNNER holds the label of a runner with a GPU.
  gpu:
    needs: plan
    if: vars.CONVFUZZ_GPU_RUNNER != ''
    runs-on: ${{ vars.CONVFUZZ_GPU_RUNNER }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/campaign
        with:
          name: gpu
          seed: ${{ needs.plan.outputs.seed }}
          # Named, so that a backend which cannot start fails the job.
          flags: --backend ort-cuda==1.32.0 --backend torch-cuda

  # The newest release of every dependency, in place of the pinned one.
  newest:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --upgrade --upgrade-strategy eager --editable '.[dev]'
      - run: pytest -n auto
      - if: ${{ !cancelled() }}
        env:
          SEED: ${{ needs.plan.outputs.seed }}
        run: convfuzz run --backend ort-cpu --backend torch-cpu --seed "$SEED" --budget "$BUDGET" --out newest
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: newest
          path: newest

  report:
    needs: [fuzz, gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make setup
      - uses: actions/download-artifact@v4
        with:
          pattern: part-*
          path: parts
      - uses: actions/cache/restore@v4
        with:
          path: carried
          key: convfuzz-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: convfuzz-
      - name: Merge the parts
        id: merge
        run: |
          previous=()
          if [ -d carried/previous ]; then previous=(--previous carried/previous); fi
          status=0
          .venv/bin/convfuzz report parts/* "${previous[@]}" --out report || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          exit "$status"
      # A cause fails the night on which it appears. From then on it is known, and is replayed until it is fixed.
      - name: Carry the corpus and the results to the next night
        if: ${{ !cancelled() && hashFiles('report/results.json') != '' }}
        env:
          STATUS: ${{ steps.merge.outputs.status }}
        run: |
          cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
          .venv/bin/convfuzz accept report --corpus carried/corpus
          # A night that was not valid must not become the measure of the next.
          if [ "$STATUS" -le 1 ]; then
            rm -rf carried/previous
            mkdir -p carried
            cp -r report carried/previous
          fi
      - if: ${{ !cancelled() && hashFiles('report/results.json') != '' }}
        uses: actions/cache/save@v4
        with:
          path: carried
          key: convfuzz-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: |
            report
            carried/corpus
      # The merge notices a missing shard, but not a missing GPU part. A job that runs out of time is cancelled.
      - name: Fail if a part is missing
        if: ${{ !cancelled() && (contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')) }}
        run: exit 1
