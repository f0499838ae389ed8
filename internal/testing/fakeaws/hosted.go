package fakeaws

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

// hosted is what EKS runs beside a cluster's apiservers. They call it while the account is locked, so it has a lock of its own.
type hosted struct {
	mu           sync.Mutex
	server       *http.Server
	associations []association
}

func (h *hosted) all() []association {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.associations)
}

func (h *hosted) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.server != nil {
		h.server.Close()
	}
}

const hostedWebhook = `
- name: %s
  clientConfig: {url: "https://%s/%s", caBundle: %s}
  rules: [{operations: [%s], apiGroups: [""], apiVersions: [v1], resources: [%s]}]
  failurePolicy: Ignore
  sideEffects: None
  admissionReviewVersions: [v1]`

const metricsService = "eks-extension-metrics-api"

const metricsAPI = `
spec:
  group: metrics.eks.amazonaws.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: kube-system, name: ` + metricsService + `, port: 443}`

const metricsEndpoints = `
  labels: {kubernetes.io/service-name: ` + metricsService + `}
addressType: IPv4
endpoints: [{addresses: [172.0.32.0], conditions: {ready: true}}]
ports: [{name: metrics-api, port: 10443}]`

// installHosted adds what every cluster starts with: webhooks that fail open at a loopback URL, and an APIService that no pod serves.
func (p *plane) installHosted(ctx context.Context) error {
	if p.local == nil {
		return nil
	}
	certificate, err := p.authority.Server("127.0.0.1").TLS()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/mutate", p.injectCredentials)
	routes.HandleFunc("/", simulation.AnswerReview)
	server := newServer(routes)
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
	go server.ServeTLS(listener, "", "") //nolint:errcheck // it ends with close
	p.hosted.mu.Lock()
	p.hosted.server = server
	p.hosted.mu.Unlock()

	hook := func(name, path, operation, resource string) string {
		return fmt.Sprintf(hostedWebhook, name, listener.Addr(), path, base64.StdEncoding.EncodeToString(p.authority.Cert), operation, resource)
	}
	const webhooks = "\nwebhooks:"
	return p.apply(ctx, []manifest{
		newManifest(kube.MutatingWebhooks, "", "pod-identity-webhook", webhooks+hook("iam-for-pods.amazonaws.com", "mutate", "CREATE", "pods")),
		newManifest(kube.MutatingWebhooks, "", "vpc-resource-mutating-webhook",
			webhooks+hook("mpod.vpc.k8s.aws", "mutate-v1-pod", "CREATE", "pods")),
		newManifest(kube.ValidatingWebhooks, "", "vpc-resource-validating-webhook", webhooks+
			hook("vpod.vpc.k8s.aws", "validate-v1-pod", "CREATE, UPDATE", "pods")+hook("vnode.vpc.k8s.aws", "validate-v1-node", "UPDATE", "nodes")),
		newManifest(kube.Services, metav1.NamespaceSystem, metricsService,
			"\n  annotations: {"+simulation.HostedAnnotation+": eks}\nspec: {ports: [{name: metrics-api, port: 443, targetPort: 10443}]}"),
		newManifest(kube.EndpointSlices, metav1.NamespaceSystem, metricsService, metricsEndpoints),
		newManifest(kube.APIServices, "", "v1.metrics.eks.amazonaws.com", metricsAPI),
	})
}
