# The local provider needs no Docker and no privileges. The image is yours: it needs kubetest2 and phasegate's three programs.
presubmits:
  example/widget-operator:
  - name: pull-widget-operator-e2e
    always_run: true
    decorate: true
    decoration_config:
      timeout: 30m
      grace_period: 1m
    spec:
      containers:
      - image: example.test/ci:latest
        # No shell comes between: Prow signals only its direct child.
        command: [kubetest2, phasegate]
        args:
        - --up
        - --down
        - --plan=test/plan.yaml
        - --apiservers=2
        - --test=phasegate
