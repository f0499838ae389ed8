package simulation

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/pki"
)

func hostnames(services []*corev1.Service) []string {
	var names []string
	for _, service := range services {
		names = append(names, service.Name+"."+service.Namespace+".svc")
	}
	return names
}

// certificateFor prefers the manifest's certificate, so that a wrong one stays wrong.
func (n *Network) certificateFor(ctx context.Context, view *kube.View, pod *corev1.Pod, services []*corev1.Service) pki.Pair {
	if pair, _, ok := suppliedCertificate(ctx, view, pod, services); ok {
		return pair
	}
	return n.authority.Server(hostnames(services)...)
}

// authorityFor is what verifies certificateFor.
func (n *Network) authorityFor(ctx context.Context, view *kube.View, pod *corev1.Pod, service *corev1.Service) []byte {
	if _, authority, ok := suppliedCertificate(ctx, view, pod, []*corev1.Service{service}); ok {
		return authority
	}
	return n.authority.Cert
}

func strangersCertificate(services []*corev1.Service) pki.Pair {
	return pki.NewAuthority("another authority").Server(hostnames(services)...)
}

// suppliedCertificate finds, in the Secrets that the pod mounts, a certificate for one of the Services.
func suppliedCertificate(ctx context.Context, view *kube.View, pod *corev1.Pod, services []*corev1.Service) (pair pki.Pair, authority []byte, found bool) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret == nil {
			continue
		}
		secret, err := kube.Get[corev1.Secret](ctx, view, kube.Secrets.In(pod.Namespace), volume.Secret.SecretName)
		if err != nil {
			continue
		}
		for _, keys := range [][3]string{{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, "ca.crt"}, {"cert", "key", "ca"}} {
			pair = pki.Pair{Cert: secret.Data[keys[0]], Key: secret.Data[keys[1]]}
			parsed, err := pair.TLS()
			if err != nil || !slices.ContainsFunc(hostnames(services), func(name string) bool { return parsed.Leaf.VerifyHostname(name) == nil }) {
				continue
			}
			if authority = secret.Data[keys[2]]; len(authority) == 0 {
				authority = pair.Cert
			}
			return pair, authority, true
		}
	}
	return pki.Pair{}, nil, false
}
