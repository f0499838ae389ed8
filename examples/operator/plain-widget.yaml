apiVersion: example.test/v1
kind: Widget
metadata: {name: plain}
spec: {size: 1}
