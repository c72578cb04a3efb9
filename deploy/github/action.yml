name: hipfarm
description: Runs a suite on a hipfarm, and gates a pull request against its base branch. Needs hipfarm on the PATH.

inputs:
  url:
    description: The farm's URL
    required: true
  token:
    description: A token that may start runs
    required: true
  suite:
    description: A folder with a hipfarm.toml
    required: true
  project:
    description: The project that the run belongs to
  devices:
    description: KEY=VALUE conditions for --on, one a line
  fail-fast:
    description: Whether to pass --fail-fast
    default: "false"
  junit:
    description: Where to write the JUnit XML
    default: junit.xml

runs:
  using: composite
  steps:
    - shell: bash
      # Values reach the script only through the environment, so a branch's name stays text.
      env:
        HIPFARM_URL: ${{ inputs.url }}
        HIPFARM_TOKEN: ${{ inputs.token }}
        SUITE: ${{ inputs.suite }}
        PROJECT: ${{ inputs.project }}
        DEVICES: ${{ inputs.devices }}
        FAIL_FAST: ${{ inputs.fail-fast }}
        JUNIT: ${{ inputs.junit }}
        PULL: ${{ github.event.pull_request.number }}
        BASE: ${{ github.event.pull_request.base.ref }}
        # In a pull request, GITHUB_SHA is the trial merge that is tested. Statuses belong on the head.
        COMMIT: ${{ github.event.pull_request.head.sha || github.sha }}
      run: |
        rm -f "$RUNNER_TEMP/hipfarm.md"
        : "${HIPFARM_URL:?is empty; a pull request from a fork gets no secrets}" "${HIPFARM_TOKEN:?is empty}"
        if [[ $PULL ]]; then
          # Never the head's own name, which in a fork can be main.
          options=(--branch "pr/$PULL" --baseline "$BASE" --supersede)
        else
          options=(--branch "$GITHUB_REF_NAME")
        fi
        if [[ $PROJECT ]]; then options+=(--project "$PROJECT"); fi
        if [[ $FAIL_FAST == true ]]; then options+=(--fail-fast); fi
        while read -r condition; do
          if [[ $condition ]]; then options+=(--on "$condition"); fi
        done <<<"$DEVICES"
        # With exec, a cancelled job's signal reaches hipfarm, which cancels the run.
        exec hipfarm run "$SUITE" "${options[@]}" \
          --build "$GITHUB_SHA" --commit "$COMMIT" --position "$GITHUB_RUN_NUMBER" \
          --link "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" \
          --junit "$JUNIT" --summary "$RUNNER_TEMP/hipfarm.md"

    - if: always()
      shell: bash
      run: |
        if [[ -f $RUNNER_TEMP/hipfarm.md ]]; then cat "$RUNNER_TEMP/hipfarm.md" >>"$GITHUB_STEP_SUMMARY"; fi
