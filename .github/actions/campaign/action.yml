name: campaign
description: Runs one part of the nightly campaign and uploads its results.

inputs:
  name:
    description: The part's name, unique in the workflow.
    required: true
  seed:
    description: The night's seed.
    required: true
  flags:
    description: Further flags for `convfuzz run`.
    required: true

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - run: make setup
      shell: bash
    - uses: actions/cache/restore@v4
      with:
        path: carried
        key: convfuzz-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: convfuzz-
    # New causes, which give status 1, fail the merged report rather than each part. Python gives 1 too if it cannot
    # load convfuzz at all, so the next step asks for the results.
    - shell: bash
      env:
        SEED: ${{ inputs.seed }}
        FLAGS: ${{ inputs.flags }}
      run: |
        read -ra flags <<< "$FLAGS"
        mkdir -p carried/corpus
        if [ -d carried/previous ]; then flags+=(--previous carried/previous); fi
        .venv/bin/convfuzz run "${flags[@]}" --seed "$SEED" --budget "$BUDGET" --corpus carried/corpus --out part ||
          [ $? = 1 ]
    - name: Require complete results
      shell: python
      run: |
        import json, pathlib, sys
        results = pathlib.Path("part/results.json")
        if not results.exists() or json.loads(results.read_text())["sessions"][-1]["ended"] != "complete":
            sys.exit("::error::convfuzz died or was stopped, and left no complete results")
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: part-${{ inputs.name }}
        path: part
        include-hidden-files: true
        if-no-files-found: error
