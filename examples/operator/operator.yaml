apiVersion: v1
kind: Namespace
metadata: {name: widget-system}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: widget-system, name: widget-operator, path: /convert}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [size]
            properties:
              size: {type: integer}
              colour: {type: string}
          status: &status
            type: object
            properties:
              observedGeneration: {type: integer}
              conditions:
                type: array
                items: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1alpha1
    served: true
    storage: false
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [count]
            properties:
              count: {type: integer}
              colour: {type: string}
          status: *status
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: widget-operator, namespace: widget-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widget-operator}
rules:
- {apiGroups: [example.test], resources: [widgets], verbs: [get, list, watch]}
- {apiGroups: [example.test], resources: [widgets/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: widget-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widget-operator}
subjects:
- {kind: ServiceAccount, name: widget-operator, namespace: widget-system}
---
apiVersion: v1
kind: Service
metadata: {name: widget-operator, namespace: widget-system}
spec:
  selector: {app: widget-operator}
  ports:
  - {port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: widget-operator, namespace: widget-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app: widget-operator}
  template:
    metadata:
      labels: {app: widget-operator}
    spec:
      serviceAccountName: widget-operator
      containers:
      - name: operator
        image: example.test/widget-operator:1
        ports:
        - {name: webhook, containerPort: 9443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: widget-operator}
webhooks:
- name: default.widgets.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: widget-system, name: widget-operator, path: /mutate-example-test-v1-widget}
  rules:
  - {apiGroups: [example.test], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: widget-operator}
webhooks:
- name: validate.widgets.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: widget-system, name: widget-operator, path: /validate-example-test-v1-widget}
  rules:
  - {apiGroups: [example.test], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}
