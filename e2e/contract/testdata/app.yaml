apiVersion: example.test/v1
kind: Gadget
metadata: {name: first, namespace: contract}
---
apiVersion: v1
kind: Namespace
metadata: {name: contract}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: contract}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - {name: web, image: example.test/web:1}
