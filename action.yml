name: stepwatch
description: Judge the training logs of a job, or run a suite, against a history that is kept on a branch.
branding: {icon: activity, color: blue}

inputs:
  logs:
    description: The logs that earlier steps wrote, such as logs_*.log, separated by spaces or lines. Without it, a suite is run.
  suspects:
    description: What may explain a change and is not in the logs, as KEY=VALUE, one a line, such as rocm=7.1.1.
  labels:
    description: With `logs`, what keeps the jobs of a matrix apart, as KEY=VALUE, one a line.
  accelerator:
    description: The GPU or TPU, such as MI300X, where the logs or the suite do not tell it.
  suite:
    description: The suite file. By default suite.yaml, which `logs` does not need.
  tags:
    description: Only the suite's benchmarks with these tags or names, separated by commas.
  target:
    description: The suite's target to run on.
  set:
    description: Changes as `--set` takes them, one a line, such as source.NAME=REF. The runs count in history.
  repeat:
    description: Runs of each case.
    default: "1"
  store:
    description: >-
      Where the history is kept: git+URL[#BRANCH], a database, or an SQLite file that outlives the job.
      By default the suite's `store`, or else this repository's branch `stepwatch`.
  extras:
    description: The extras to install, separated by commas. Add bigquery for that export, and jax for the built-in trainer.
    default: mysql,postgres
  token:
    description: >-
      For the branch, the pull request's comment and the issues. By default the job's own.
      A suite is commented on only where this is given.
  issues:
    description: With `true`, one issue is kept for each incident. The token needs the right to write issues.
    default: "false"
  webhook:
    description: A Slack-compatible webhook that is told when an incident opens, worsens or closes.
  dashboard:
    description: The address at which you publish the output `site`. Posts, comments and issues then link to it.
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
    - name: Choose the store
      id: store
      shell: bash
      env:
        FOLDER: ${{ steps.install.outputs.folder }}
        SUITE: ${{ inputs.suite }}
      run: |
        "$FOLDER/venv/bin/python" -I - >> "$GITHUB_OUTPUT" <<'END'
        import os, pathlib
        from stepwatch.suite.named_store import store_of
        own = "git+{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}".format_map(os.environ)
        print(f"usual={store_of(pathlib.Path(os.environ['SUITE'])) or own}")
        END
    - name: Import
      if: inputs.logs != ''
      shell: bash
      env:
        FOLDER: ${{ steps.install.outputs.folder }}
        STEPWATCH_HOME: ${{ steps.install.outputs.folder }}/home
        STEPWATCH_STORE: ${{ inputs.store || steps.store.outputs.usual }}
        GITHUB_TOKEN: ${{ inputs.token || github.token }}
        LOGS: ${{ inputs.logs }}
        SUSPECTS: ${{ inputs.suspects }}
        LABELS: ${{ inputs.labels }}
        ACCELERATOR: ${{ inputs.accelerator }}
        SUITE: ${{ inputs.suite }}
      run: |
        shopt -s globstar
        options=()
        while read -r line; do options+=(${line:+--suspect "$line"}); done <<< "$SUSPECTS"
        while read -r line; do options+=(${line:+--label "$line"}); done <<< "$LABELS"
        "$FOLDER/venv/bin/stepwatch" import "${options[@]}" \
          ${ACCELERATOR:+--accelerator "$ACCELERATOR"} ${SUITE:+--suite "$SUITE"} -- $LOGS
    # The trainer runs with no token and no store at hand. The next step delivers its runs.
    - name: Run
      id: run
      if: inputs.logs == ''
      shell: bash
      env:
        FOLDER: ${{ steps.install.outputs.folder }}
        STEPWATCH_HOME: ${{ steps.install.outputs.folder }}/home
        STEPWATCH_STORE: ${{ steps.install.outputs.folder }}/runs.db
        SUITE: ${{ inputs.suite }}
        TAGS: ${{ inputs.tags }}
        TARGET: ${{ inputs.target }}
        REPEAT: ${{ inputs.repeat }}
        CHANGES: ${{ inputs.set }}
        SUSPECTS: ${{ inputs.suspects }}
        ACCELERATOR: ${{ inputs.accelerator }}
      run: |
        options=()
        while read -r line; do options+=(${line:+--set "$line"}); done <<< "$CHANGES"
        while read -r line; do options+=(${line:+--suspect "$line"}); done <<< "$SUSPECTS"
        exec "$FOLDER/venv/bin/stepwatch" run ${SUITE:+"$SUITE"} --record --repeat "$REPEAT" "${options[@]}" \
          ${TAGS:+--tags "$TAGS"} ${TARGET:+--target "$TARGET"} ${ACCELERATOR:+--accelerator "$ACCELERATOR"}
    - name: Store the runs
      if: always() && steps.run.outcome != 'skipped'
      shell: bash
      env:
        FOLDER: ${{ steps.install.outputs.folder }}
        STEPWATCH_HOME: ${{ steps.install.outputs.folder }}/home
        STEPWATCH_STORE: ${{ inputs.store || steps.store.outputs.usual }}
        GITHUB_TOKEN: ${{ inputs.token || github.token }}
      run: |
        "$FOLDER/venv/bin/stepwatch" store sync
    # Also after a bad log or a failed run. The report comes first, since it takes what was decided on the issues.
    - name: Report and check
      if: ${{ !cancelled() && steps.store.outcome == 'success' }}
      shell: bash
      env:
        FOLDER: ${{ steps.install.outputs.folder }}
        STEPWATCH_HOME: ${{ steps.install.outputs.folder }}/home
        STEPWATCH_STORE: ${{ inputs.store || steps.store.outputs.usual }}
        STEPWATCH_WEBHOOK: ${{ inputs.webhook }}
        STEPWATCH_DASHBOARD: ${{ inputs.dashboard }}
        GITHUB_TOKEN: ${{ inputs.token || github.token }}
        COMMENT: ${{ (inputs.logs || inputs.token) && 'yes' || '' }}
        ISSUES: ${{ inputs.issues == 'true' && 'yes' || '' }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
        LABELS: ${{ inputs.logs && inputs.labels }}
        SUITE: ${{ inputs.suite }}
      run: |
        compgen -G "$STEPWATCH_HOME/runs/*/run.json" > /dev/null || { echo "There is no run to judge."; exit 1; }
        if [ -n "$HEAD_REPOSITORY" ]; then
          ISSUES="" STEPWATCH_WEBHOOK=""
          # These get a token that may only read. Their verdicts are in the job's summary.
          if [ "$HEAD_REPOSITORY" != "$GITHUB_REPOSITORY" ] || [ "$GITHUB_ACTOR" = "dependabot[bot]" ]; then COMMENT=""; fi
        fi
        status=0
        "$FOLDER/venv/bin/stepwatch" report ${SUITE:+--suite "$SUITE"} --html "$FOLDER/site" \
          ${COMMENT:+--comment} ${STEPWATCH_WEBHOOK:+--notify} ${ISSUES:+--issues} || status=$?
        # A matrix's job fails for its own cases alone. The others may not have run on this commit yet.
        own=()
        while read -r line; do own+=(${line:+"label.${line//[ ,]/?}"}); done <<< "$LABELS"
        "$FOLDER/venv/bin/stepwatch" check ${SUITE:+--suite "$SUITE"} "${own[@]}"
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
