name: phasegate
description: Wait until manifests are really ready, bring a cluster up from a plan, or find the races in a script.
inputs:
  wait:
    description: Arguments for phasegate wait, one on each line.
    default: ""
  plan:
    description: A plan for phasegate up. The cluster stays up, and later steps get its KUBECONFIG.
    default: ""
  args:
    description: More arguments for phasegate up, one on each line.
    default: ""
  explore:
    description: Arguments for phasegate explore, one on each line, with -- before the command.
    default: ""
  version:
    description: The release to install, such as v0.1.0. With none, the action's own source is built.
    default: ""
outputs:
  kubeconfig:
    description: The path of the plan's kubeconfig.
    value: ${{ steps.run.outputs.kubeconfig }}
runs:
  using: composite
  steps:
  - if: inputs.version == ''
    uses: actions/setup-go@v6
    with:
      go-version: "1.26"
      cache: false
  # Inputs travel as variables, so that no shell reads them as code.
  - shell: bash
    env:
      INPUT_VERSION: ${{ inputs.version }}
    run: '"$GITHUB_ACTION_PATH/install.sh"'
  - id: run
    shell: bash
    env:
      INPUT_WAIT: ${{ inputs.wait }}
      INPUT_PLAN: ${{ inputs.plan }}
      INPUT_ARGS: ${{ inputs.args }}
      INPUT_EXPLORE: ${{ inputs.explore }}
    run: 'exec "$GITHUB_ACTION_PATH/run.sh"'
