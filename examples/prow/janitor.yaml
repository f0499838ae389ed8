# Deletes what killed jobs left in one region of the account whose credentials the job has. For kops, use --provider=kops.
periodics:
- name: ci-janitor
  interval: 1h
  decorate: true
  decoration_config:
    timeout: 2h
    # Prow kills the job this long after it signals it, so the teardown must fit.
    grace_period: 45m
  spec:
    containers:
    - image: example.test/ci:latest
      command: [phasegate, janitor]
      args:
      - --provider=eks
      - --region=us-west-2
      - --yes
