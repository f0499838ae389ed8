package simulation

import (
	"bytes"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/certs"
	"github.com/phasegate/phasegate/internal/kube/mark"
	"github.com/phasegate/phasegate/internal/local/certmanager"
)

// certManager says which of cert-manager's programs are ours to play.
func (n *Network) certManager(ctx context.Context, view *kube.View) (certmanager.StandIn, error) {
	return certmanager.Find(ctx, view, func(pod *corev1.Pod) (bool, error) {
		services, err := servicesOf(ctx, view, pod)
		return mark.IsSimulatedPod(pod) && n.backends.behind(services) == nil, err
	})
}

func (n *Network) issueCertificates(ctx context.Context, view *kube.View) error {
	standIn, err := n.certManager(ctx, view)
	if err != nil {
		return err
	}
	return standIn.Reconcile(ctx, view)
}

// injectAuthorities does what cert-manager's CA injector would: it overwrites the caBundles of each object that asks for that.
func (n *Network) injectAuthorities(ctx context.Context, view *kube.View) error {
	return n.forEachInjection(ctx, view, func(kind kube.Resource, one *caller, source *corev1.Secret) error {
		authority := source.Data[certs.AuthorityKey]
		var changes []patchOperation
		for _, call := range one.clients() {
			if call.path != "" && !bytes.Equal(call.CABundle, authority) {
				changes = append(changes, patchOperation{"add", call.path, authority})
			}
		}
		return patch(ctx, view, kind, one.ObjectMeta, nil, changes)
	})
}

// forEachInjection visits each caller whose annotation leads to a Secret with an authority.
func (n *Network) forEachInjection(ctx context.Context, view *kube.View, visit func(kube.Resource, *caller, *corev1.Secret) error) error {
	standIn, err := n.certManager(ctx, view)
	if err != nil || !standIn.Injects {
		return err
	}
	var errs []error
	for _, kind := range callerKinds {
		callers, err := kube.List[caller](ctx, view, kind.All(), nil)
		errs = append(errs, err)
		for _, one := range callers {
			injection, err := standIn.InjectionFor(ctx, view, one.ObjectMeta)
			if injection.Source != nil {
				err = visit(kind, one, injection.Source)
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// injectedSecrets returns the Secrets whose authority is given to the callers of some Services.
func (n *Network) injectedSecrets(ctx context.Context, view *kube.View, services []*corev1.Service) ([]*corev1.Secret, error) {
	isOurs := func(c call) bool {
		return slices.ContainsFunc(services, func(s *corev1.Service) bool { return s.Namespace == c.Service.Namespace && s.Name == c.Service.Name })
	}
	var sources []*corev1.Secret
	err := n.forEachInjection(ctx, view, func(_ kube.Resource, one *caller, source *corev1.Secret) error {
		if slices.ContainsFunc(one.calls(), isOurs) {
			sources = append(sources, source)
		}
		return nil
	})
	return sources, err
}

// isLeftToCertManager reports whether only cert-manager could fill in a caller's caBundle on a real cluster: either the
// caller asks it to, or the pod's certificate comes from it and no simulated pod nearby has the right to write the caller.
func (n *Network) isLeftToCertManager(ctx context.Context, view *kube.View, kind kube.Resource, one *caller, pod *corev1.Pod) (bool, error) {
	standIn, err := n.certManager(ctx, view)
	if err != nil {
		return false, err
	}
	injection, err := standIn.InjectionFor(ctx, view, one.ObjectMeta)
	if err != nil || injection.Claimed {
		return injection.Claimed, err
	}
	issued, err := issuedSecrets(ctx, view, standIn, pod)
	if err != nil || len(issued) == 0 {
		return false, err
	}
	pods, err := kube.List[corev1.Pod](ctx, view, kube.Pods.All(), nil)
	if err != nil {
		return false, err
	}
	neighbours := accountSet{}
	for _, other := range pods {
		if other.Namespace == pod.Namespace && mark.IsSimulatedPod(other) && !certmanager.Owns(other) {
			neighbours[types.NamespacedName{Namespace: other.Namespace, Name: other.Spec.ServiceAccountName}] = true
		}
	}
	rules, err := rulesOf(ctx, view, neighbours)
	return !kube.MayWrite(rules, kind.Group, kind.Plural), err
}

// issuedSecrets names those of a pod's Secrets that are for the stand-in to issue.
func issuedSecrets(ctx context.Context, view *kube.View, standIn certmanager.StandIn, pod *corev1.Pod) ([]string, error) {
	if !standIn.Issues {
		return nil, nil
	}
	var names []string
	for _, name := range kube.MountedSecrets(pod.Spec) {
		certificate, err := certmanager.CertificateOf(ctx, view, pod.Namespace, name)
		if err != nil {
			return nil, err
		}
		if certificate != nil && !certmanager.IsLeftAlone(certificate) {
			names = append(names, name)
		}
	}
	return names, nil
}
