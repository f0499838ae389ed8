version: "2"

linters:
  default: standard
  enable: [bodyclose, containedctx, depguard, errorlint, forbidigo, misspell, nolintlint, revive, unconvert]
  settings:
    depguard:
      # Imports point one way: cmd, e2e, deployer, framework.
      rules:
        framework:
          files: ["**/framework/**", "!$test"]
          deny:
          - {pkg: github.com/phasegate/phasegate/deployer, desc: framework knows no provider}
          - {pkg: github.com/phasegate/phasegate/e2e, desc: e2e builds on framework}
          - {pkg: github.com/phasegate/phasegate/cmd, desc: cmd builds on framework}
          - {pkg: github.com/aws, desc: importing framework must not pull in a cloud}
          - {pkg: go.etcd.io, desc: importing framework must not pull in etcd}
          - {pkg: sigs.k8s.io/kind, desc: importing framework must not pull in kind}
          - {pkg: sigs.k8s.io/kwok, desc: importing framework must not pull in kwok}
        deployer:
          files: ["**/deployer/**", "**/internal/job/**", "**/internal/plan/**", "**/internal/providers/**", "!$test"]
          deny:
          - {pkg: github.com/phasegate/phasegate/e2e, desc: a command hands the suite to a deployer}
          - {pkg: github.com/phasegate/phasegate/cmd, desc: cmd builds on deployer}
        e2e:
          files: ["**/e2e/**", "!$test"]
          deny:
          - {pkg: github.com/phasegate/phasegate/cmd, desc: cmd builds on e2e}
    forbidigo:
      forbid:
      - {pattern: '^fmt\.Print', msg: libraries emit events and print nothing}
    nolintlint: {require-explanation: true, require-specific: true}
  exclusions:
    presets: [std-error-handling]
    rules:
    - {linters: [forbidigo], path: '^(cmd|hack|examples)/|_test\.go$'}
    # A test's helpers take t first.
    - {linters: [revive], text: context-as-argument}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/phasegate/phasegate]

issues: {max-issues-per-linter: 0, max-same-issues: 0}
