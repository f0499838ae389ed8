# The image also needs kops and kubetest2-tester-kops.
periodics:
- name: ci-kops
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
      - --provider=kops
      - --cloud-provider=aws
      - --boskos-resource-type=aws-account
      - --create-args=--networking=calico
      - --test=kops
      - --
      - --focus-regex=Conformance
