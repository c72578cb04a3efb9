# Copy to .gitlab-ci.yml. The runner needs hipfarm and your compiler, and no GPU.
# Pushes to the default branch record the baseline. Merge requests are gated against it.
#
# Add HIPFARM_URL and a masked HIPFARM_TOKEN as variables of the project: a fork would inherit its
# group's. Leave them unprotected, so that merge requests get them.
hipfarm:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    # Your own build, which leaves a hipfarm.toml in build/.
    - cmake -B build
    - cmake --build build
    - |
      if [ -n "${CI_MERGE_REQUEST_IID:-}" ]; then
        # Never the source branch's own name, which in a fork can be main.
        set -- --branch "mr/$CI_MERGE_REQUEST_IID" --baseline "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" --supersede
      else
        set -- --branch "$CI_COMMIT_BRANCH"
      fi
      # With exec, a cancelled job's signal reaches hipfarm, which cancels the run.
      exec hipfarm run build --on arch=gfx942 "$@" \
        --build "$CI_COMMIT_SHA" --commit "${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}" \
        --position "$CI_PIPELINE_IID" --link "$CI_JOB_URL" --junit junit.xml --summary summary.md
  artifacts:
    when: always
    expose_as: GPU tests
    paths: [summary.md]
    reports:
      junit: junit.xml
