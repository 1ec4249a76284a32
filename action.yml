name: convfuzz
description: Fuzzes a runtime's convolution, padding and pooling operators, and publishes the report.

inputs:
  flags:
    description: Flags for `convfuzz run`, which win over `[tool.convfuzz]`. Quotes group words; nothing is expanded.
    default: ""
  runtimes:
    description: What to install beside convfuzz, of onnxruntime, torch and its extras. Your own build is kept.
    default: onnxruntime torch
  shard:
    description: I/N, to run one part of a campaign. A later job with `merge` gives the verdict.
    default: ""
  merge:
    description: If true, merge the shards of this workflow run instead of fuzzing.
    default: "false"
  name:
    description: Names the artifacts and the history. Each campaign of a repository needs its own.
    default: convfuzz
  working-directory:
    description: Where to run, and to look for `pyproject.toml`.
    default: .

outputs:
  status:
    description: The exit status of convfuzz.
    value: ${{ steps.job.outputs.status }}
  report:
    description: The output folder, with index.html, junit.xml and results.json. Empty if there are no results.
    value: ${{ steps.job.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install convfuzz
      shell: bash
      env:
        CONVFUZZ_RUNTIMES: ${{ inputs.runtimes }}
      run: python "$GITHUB_ACTION_PATH/harness/github/install.py"

    - uses: actions/cache/restore@v6
      with:
        path: convfuzz-out/previous
        key: convfuzz:${{ inputs.name }}:${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: "convfuzz:${{ inputs.name }}:"

    - if: inputs.merge == 'true'
      uses: actions/download-artifact@v8
      with:
        pattern: ${{ inputs.name }}.part.*
        path: convfuzz-out/parts

    - name: Run convfuzz
      id: job
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        CONVFUZZ_FLAGS: ${{ inputs.flags }}
        CONVFUZZ_SHARD: ${{ inputs.shard }}
        CONVFUZZ_MERGE: ${{ inputs.merge }}
      run: python -P -m convfuzz.harness.github.job

    - if: ${{ !cancelled() && steps.job.outputs.report != '' && inputs.shard != '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}.part.${{ github.job }}.${{ strategy.job-index }}
        path: ${{ steps.job.outputs.report }}
        include-hidden-files: true

    - if: ${{ !cancelled() && steps.job.outputs.report != '' && inputs.shard == '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.job.outputs.report }}

    - if: ${{ !cancelled() && steps.job.outputs.report != '' && inputs.shard == '' }}
      uses: actions/cache/save@v6
      with:
        path: convfuzz-out/previous
        key: convfuzz:${{ inputs.name }}:${{ github.run_id }}-${{ github.run_attempt }}
