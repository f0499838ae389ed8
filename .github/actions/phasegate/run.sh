#!/usr/bin/env bash
# phasegate itself writes the job summary and the annotations.
set -euo pipefail

# Sets words to the lines of $1 that are not blank, trimmed.
split_lines() {
  words=()
  while read -r line; do
    line=${line%$'\r'}
    [[ -z "$line" ]] || words+=("$line")
  done <<< "$1"
}

if [[ -n "${INPUT_EXPLORE-}" ]]; then
  if [[ -n "$INPUT_PLAN$INPUT_ARGS$INPUT_WAIT" ]]; then
    echo "::error::explore starts clusters of its own, so it cannot share a step with plan, args or wait. Give its plan as its first line."
    exit 2
  fi
  split_lines "$INPUT_EXPLORE"
  exec phasegate explore ${words[@]+"${words[@]}"}
fi
if [[ -n "$INPUT_PLAN$INPUT_ARGS" ]]; then
  export PHASEGATE_RUN_DIR="$RUNNER_TEMP/phasegate-run"
  export KUBECONFIG="$PHASEGATE_RUN_DIR/kubeconfig"
  # These come first, so that a later "phasegate down" works even if up fails.
  printf 'PHASEGATE_RUN_DIR=%s\nKUBECONFIG=%s\n' "$PHASEGATE_RUN_DIR" "$KUBECONFIG" >> "$GITHUB_ENV"
  printf 'kubeconfig=%s\n' "$KUBECONFIG" >> "$GITHUB_OUTPUT"
  split_lines "$INPUT_ARGS"
  phasegate up ${words[@]+"${words[@]}"} -- ${INPUT_PLAN:+"$INPUT_PLAN"}
fi
if [[ -n "$INPUT_WAIT" ]]; then
  split_lines "$INPUT_WAIT"
  exec phasegate wait ${words[@]+"${words[@]}"}
fi
