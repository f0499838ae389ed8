name: kind
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - uses: actions/setup-go@v6
      with:
        go-version-file: go.mod
    - run: make test-kind
    - uses: ./.github/actions/phasegate
      with:
        args: --provider=kind
        wait: --all-namespaces
    - if: always()
      run: phasegate down
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: artifacts
        path: _artifacts
