name: races
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  races:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - uses: actions/setup-go@v6
      with:
        go-version-file: go.mod
    - run: make build
    - run: bin/phasegate race run --repeat 3
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: artifacts
        path: _artifacts
