version: "2"

linters:
  default: standard
  enable: [bodyclose, containedctx, depguard, errorlint, forbidigo, misspell, nolintlint, revive, unconvert]
  settings:
    depguard:
      # Each folder lists what it may import of ours. Tests may import anything.
      rules:
        base:
          list-mode: lax
          files: ["**/internal/base/**", "!$test"]
          deny: &ours [{pkg: github.com/phasegate/phasegate, desc: see the table in docs/architecture.md}]
          allow:
          - github.com/phasegate/phasegate/internal/base
        kube:
          list-mode: lax
          files: ["**/internal/kube/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
        framework:
          list-mode: lax
          files: ["**/framework/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
          - github.com/phasegate/phasegate/framework
        local:
          list-mode: lax
          files: ["**/internal/local/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
          - github.com/phasegate/phasegate/internal/local
          - github.com/phasegate/phasegate/framework/hold
          - github.com/phasegate/phasegate/framework/report
        cloud:
          list-mode: lax
          files: ["**/internal/cloud/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
          - github.com/phasegate/phasegate/internal/cloud
          - github.com/phasegate/phasegate/framework/gate
          - github.com/phasegate/phasegate/framework/report
        deployer:
          list-mode: lax
          files: ["**/deployer/**", "!**/internal/cli/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
          - github.com/phasegate/phasegate/internal/local
          - github.com/phasegate/phasegate/internal/cloud
          - github.com/phasegate/phasegate/framework
          - github.com/phasegate/phasegate/deployer
        envtest:
          list-mode: lax
          files: ["**/envtest/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/local
          - github.com/phasegate/phasegate/framework
        job:
          list-mode: lax
          files: ["**/internal/job/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
          - github.com/phasegate/phasegate/internal/job
          - github.com/phasegate/phasegate/internal/cloud/boskos
          - github.com/phasegate/phasegate/framework
        lab:
          list-mode: lax
          files: ["**/internal/lab/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
          - github.com/phasegate/phasegate/internal/local
          - github.com/phasegate/phasegate/framework/checks
          - github.com/phasegate/phasegate/framework/gate
        explore:
          list-mode: lax
          files: ["**/internal/explore/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
          - github.com/phasegate/phasegate/internal/local
          - github.com/phasegate/phasegate/internal/job
          - github.com/phasegate/phasegate/internal/explore
          - github.com/phasegate/phasegate/framework
        cli:
          list-mode: lax
          files: ["**/internal/cli/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
          - github.com/phasegate/phasegate/internal/local
          - github.com/phasegate/phasegate/internal/cloud
          - github.com/phasegate/phasegate/internal/job
          - github.com/phasegate/phasegate/internal/cli
          - github.com/phasegate/phasegate/framework
          - github.com/phasegate/phasegate/deployer
          - github.com/phasegate/phasegate/e2e/readiness
        testing:
          list-mode: lax
          files: ["**/internal/testing/**", "!$test"]
          deny: *ours
          allow:
          - github.com/phasegate/phasegate/internal/base
          - github.com/phasegate/phasegate/internal/kube
          - github.com/phasegate/phasegate/internal/local
          - github.com/phasegate/phasegate/internal/lab
          - github.com/phasegate/phasegate/internal/testing
          - github.com/phasegate/phasegate/framework
        shipped:
          files: ["**/cmd/**", "**/e2e/**", "**/examples/**", "!$test"]
          deny:
          - {pkg: github.com/phasegate/phasegate/internal/testing, desc: only tests and hack may import it}
          - {pkg: github.com/phasegate/phasegate/cmd, desc: nothing builds on a program}
        light:
          files: ["**/framework/**", "**/internal/base/**", "**/internal/kube/**", "!$test"]
          deny:
          - {pkg: github.com/aws, desc: importing framework must not pull in a cloud}
          - {pkg: go.etcd.io, desc: importing framework must not pull in etcd}
          - {pkg: sigs.k8s.io/kind, desc: importing framework must not pull in kind}
          - {pkg: sigs.k8s.io/kwok, desc: importing framework must not pull in kwok}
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
