name: stepwatch
description: Run a suite of training benchmarks, judge it against its history, and report.
branding: {icon: activity, color: blue}

inputs:
  suite:
    description: The suite file.
    default: suite.yaml
  tags:
    description: Only benchmarks with these tags or names, separated by commas.
  target:
    description: The suite's target to run on.
  set:
    description: Changes as `--set` takes them, one a line, such as source.NAME=REF.
  repeat:
    description: Runs of each case.
    default: "1"
  store:
    description: The database that keeps the history, or an SQLite file that outlives the job.
  extras:
    description: The extras to install, separated by commas. Add bigquery for that export, and jax for the built-in trainer.
    default: mysql,postgres
  token:
    description: With a token that may write to pull requests, one comment is kept up to date.
  issues:
    description: With `true`, one issue is kept for each incident. The token needs the right to write issues.
    default: "false"
  webhook:
    description: A Slack-compatible webhook that is told when an incident opens, worsens or closes.
  artifact:
    description: The name of the artifact with the dashboard and the runs. Jobs of one run need different names.
    default: stepwatch

outputs:
  site:
    description: The folder of the dashboard.
    value: ${{ steps.install.outputs.folder }}/site

runs:
  using: composite
  steps:
    # An environment of its own, so that the trainer's Python stays as it is.
    - name: Install stepwatch
      id: install
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/stepwatch.XXXXXX")
        python3 -m venv "$folder/venv"
        "$folder/venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        echo "folder=$folder" >> "$GITHUB_OUTPUT"
    - name: Run
      shell: bash
      env:
        FOLDER: ${{ steps.install.outputs.folder }}
        STEPWATCH_HOME: ${{ steps.install.outputs.folder }}/home
        STEPWATCH_STORE: ${{ inputs.store }}
        SUITE: ${{ inputs.suite }}
        TAGS: ${{ inputs.tags }}
        TARGET: ${{ inputs.target }}
        REPEAT: ${{ inputs.repeat }}
        CHANGES: ${{ inputs.set }}
      run: |
        changes=()
        while IFS= read -r line; do
          if [ -n "$line" ]; then changes+=(--set "$line"); fi
        done <<< "$CHANGES"
        exec "$FOLDER/venv/bin/stepwatch" run "$SUITE" --repeat "$REPEAT" "${changes[@]}" \
          ${TAGS:+--tags "$TAGS"} ${TARGET:+--target "$TARGET"}
    - name: Check and report
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      env:
        FOLDER: ${{ steps.install.outputs.folder }}
        STEPWATCH_HOME: ${{ steps.install.outputs.folder }}/home
        STEPWATCH_STORE: ${{ inputs.store }}
        STEPWATCH_WEBHOOK: ${{ inputs.webhook }}
        GITHUB_TOKEN: ${{ inputs.token }}
        ISSUES: ${{ inputs.issues == 'true' && 'yes' || '' }}
        SUITE: ${{ inputs.suite }}
      run: |
        compgen -G "$STEPWATCH_HOME/runs/*/run.json" || { echo "No benchmark left a run to judge."; exit 1; }
        status=0
        "$FOLDER/venv/bin/stepwatch" check --suite "$SUITE" || status=$?
        "$FOLDER/venv/bin/stepwatch" report --suite "$SUITE" --html "$FOLDER/site" \
          ${GITHUB_TOKEN:+--comment} ${STEPWATCH_WEBHOOK:+--notify} ${ISSUES:+--issues}
        exit "$status"
    - name: Keep the dashboard and the runs
      if: always() && steps.install.outcome == 'success'
      uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
      with:
        name: ${{ inputs.artifact }}
        path: |
          ${{ steps.install.outputs.folder }}/site
          ${{ steps.install.outputs.folder }}/home/runs
          !${{ steps.install.outputs.folder }}/home/runs/*/work
        overwrite: true
