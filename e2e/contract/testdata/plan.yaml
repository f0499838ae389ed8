apiVersion: phasegate/v1
options: {nodes: 2}
phases:
- name: agent
  before: nodes
  apply: [agent.yaml]
- name: app
  apply: [app.yaml]
- name: smoke
  run: [kubectl, get, gadget/first, --namespace=contract]
