# Conformance on EKS, in an account leased from Boskos, with the invariants guarded meanwhile.
periodics:
- name: ci-eks
  interval: 12h
  decorate: true
  decoration_config:
    timeout: 4h
    # Prow kills the job this long after it signals it, so the teardown must fit.
    grace_period: 45m
  spec:
    containers:
    - image: example.test/ci:latest
      command: [kubetest2, phasegate]
      args:
      - --up
      - --down
      - --provider=eks
      - --region=us-west-2
      - --boskos-resource-type=aws-account
      - --addons=vpc-cni:latest,coredns:default
      - --nodes=3
      - --test=phasegate
      - --
      - --then=ginkgo
      - --
      - --focus-regex=Conformance
