apiVersion: example.test/v1
kind: Widget
metadata: {name: huge}
spec: {size: 99}
