apiVersion: example.test/v1
kind: Widget
metadata: {name: small, namespace: default}
spec: {size: 2}
---
apiVersion: example.test/v1alpha1
kind: Widget
metadata: {name: old, namespace: default}
spec: {count: 3, colour: red}
