package checks

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/kube"
)

func serviceCheck(namespace, name string) gate.Check {
	const expected = "every pod behind it to be a ready endpoint"
	return objectCheck(kube.Services, namespace, name, expected, func(ctx context.Context, view *kube.View) (gate.Observation, error) {
		preloadEndpoints(view, namespace)
		service, err := fetch[corev1.Service](ctx, view, kube.Services.In(namespace), name)
		if err != nil {
			return none, err
		}
		if service.Spec.Type == corev1.ServiceTypeExternalName {
			return gate.Proven("exists, as a name for %s", service.Spec.ExternalName), nil
		}
		behind, err := readEndpoints(ctx, view, service)
		if behind.selectsNone {
			idle, cause := idleWorkload(ctx, view, service) // without that excuse, the Service is just not ready
			if idle != "" {
				return gate.Proven("exists").Weakened(gate.Partial, "it has no endpoints, since "+idle+" wants no pods"), nil
			}
			// A mistyped selector looks the same as pods that an operator has yet to make, so only the user can excuse it.
			if cause == "" {
				return gate.NotYet("%v; if nothing here will make such pods, add %s", err, ignoreHint(kube.Services, name)), nil
			}
		}
		if gap, err := gapOf("its endpoints were not seen", err); err != nil || gap != "" {
			return gate.Proven("exists").Weakened(gate.Partial, gap), err
		}
		ready := len(behind.pods) + behind.foreign
		if ready == 0 {
			return gate.Proven("exists").Weakened(gate.Partial, "it has no selector and no endpoints"), nil
		}
		verdict := gate.Proven("%s ready", text.Count(ready, "endpoint")).Weakened(gate.Partial, deadPort(service, behind))
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(service.Status.LoadBalancer.Ingress) == 0 {
			verdict = verdict.Weakened(gate.Partial, noAddress)
		}
		return withPodProof(verdict, behind.pods), nil
	})
}

// deadPort describes a port that leads to no pod. It is no reason to wait: charts often declare one for a feature that is off.
func deadPort(service *corev1.Service, behind endpoints) string {
	if len(service.Spec.Selector) == 0 {
		return ""
	}
	for _, port := range service.Spec.Ports {
		if !slices.ContainsFunc(behind.pods, func(pod *corev1.Pod) bool {
			_, ok := kube.TargetPort(pod, port)
			return ok
		}) {
			return fmt.Sprintf("port %d has no endpoint, since no pod has a port named %s", port.Port, port.TargetPort.StrVal)
		}
	}
	return ""
}

// endpoints is what stands behind a Service.
type endpoints struct {
	pods []*corev1.Pod
	// foreign counts the ready endpoints that are not pods.
	foreign     int
	draining    bool
	selectsNone bool
}

func preloadEndpoints(view *kube.View, namespace string) {
	view.Preload(kube.EndpointSlices.In(namespace), kube.Pods.In(namespace))
}

// readEndpoints requires every selected pod to be ready, and the EndpointSlices to agree with the pods.
func readEndpoints(ctx context.Context, view *kube.View, service *corev1.Service) (endpoints, error) {
	preloadEndpoints(view, service.Namespace)
	published, foreign, err := readSlices(ctx, view, service)
	if err != nil {
		return endpoints{}, err
	}
	behind := endpoints{foreign: foreign}
	selector := labels.SelectorFromSet(service.Spec.Selector)
	managed := len(service.Spec.Selector) > 0
	pods, err := kube.List[corev1.Pod](ctx, view, kube.Pods.In(service.Namespace), selector)
	if err != nil {
		return behind, err
	}
	for _, pod := range pods {
		entry, listed := published[pod.Name]
		delete(published, pod.Name)
		ready := entry.ready
		unpublished := entry.missingPort(pod, service)
		switch {
		case !managed && !listed, kube.HasPodEnded(pod) && !ready:
		case pod.DeletionTimestamp != nil && (!ready || service.Spec.PublishNotReadyAddresses):
			behind.draining = true
		case !kube.IsPodReady(pod):
			return behind, notYet("%s", podTrouble(ctx, view, pod))
		case !ready && servesAPort(pod, service):
			return behind, despiteStatus(notYet("%s is Ready, but is not an endpoint yet", kube.Pods.Name(pod.Namespace, pod.Name)))
		case managed && unpublished != 0:
			name := kube.Pods.Name(pod.Namespace, pod.Name)
			return behind, despiteStatus(notYet("%s is Ready, but is not an endpoint of port %d yet", name, unpublished))
		default:
			behind.pods = append(behind.pods, pod)
		}
	}
	if !managed {
		return behind, nil
	}
	for _, entry := range published {
		if entry.ready {
			return behind, notYet("its endpoints still list a pod that it no longer selects")
		}
	}
	if len(behind.pods) == 0 {
		behind.selectsNone = true
		_, cause := idleWorkload(ctx, view, service)
		return behind, notYet("%s", because("no pod matches its selector "+selector.String(), cause))
	}
	if !slices.ContainsFunc(behind.pods, func(pod *corev1.Pod) bool { return servesAPort(pod, service) }) {
		return behind, notYet("no pod has a port named %s", service.Spec.Ports[0].TargetPort.StrVal)
	}
	return behind, nil
}

func servesAPort(pod *corev1.Pod, service *corev1.Service) bool {
	return len(service.Spec.Ports) == 0 || slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		_, ok := kube.TargetPort(pod, port)
		return ok
	})
}

// listing is what a Service's EndpointSlices say of one pod.
type listing struct {
	ready bool
	// ports are those on which it is ready.
	ports []discoveryv1.EndpointPort
}

// missingPort returns a port of the Service that should lead to the pod and does not, as just after an edit, or else 0.
func (l listing) missingPort(pod *corev1.Pod, service *corev1.Service) int32 {
	for _, port := range service.Spec.Ports {
		target, served := kube.TargetPort(pod, port)
		if served && !slices.ContainsFunc(l.ports, func(p discoveryv1.EndpointPort) bool {
			return ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Port, 0) == target && ptr.Deref(p.Protocol, "") == port.Protocol
		}) {
			return port.Port
		}
	}
	return 0
}

// readSlices returns each pod that the slices list, and how many other endpoints are ready.
func readSlices(ctx context.Context, view *kube.View, service *corev1.Service) (pods map[string]listing, foreign int, err error) {
	owned := labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
	list, err := kube.List[discoveryv1.EndpointSlice](ctx, view, kube.EndpointSlices.In(service.Namespace), owned)
	pods = map[string]listing{}
	for _, slice := range list {
		for _, endpoint := range slice.Endpoints {
			ready := endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready
			if target := endpoint.TargetRef; target != nil && target.Kind == kube.Pods.Kind {
				entry := pods[target.Name]
				if ready {
					entry.ready = true
					entry.ports = append(entry.ports, slice.Ports...)
				}
				pods[target.Name] = entry
			} else if ready {
				foreign++
			}
		}
	}
	return pods, foreign, err
}

// idleWorkload looks for the workloads whose pods the Service would select. It
// names one if none of them wants a pod, and otherwise says what holds them up.
func idleWorkload(ctx context.Context, view *kube.View, service *corev1.Service) (idle, cause string) {
	for _, resource := range workloadResources {
		candidates, _ := kube.List[workload](ctx, view, resource.In(service.Namespace), nil) // only an explanation is lost
		for _, candidate := range candidates {
			if !kube.Selects(service, candidate.Spec.Template.Labels) {
				continue
			}
			name := resource.Name(candidate.Namespace, candidate.Name)
			verdict, err := defaults().lookAtWorkload(ctx, view, resource, candidate)
			if err != nil || verdict.State != gate.Holds || candidate.wanted(resource) > 0 {
				return "", explain(name, verdict.Reason)
			}
			idle = name
		}
	}
	if idle != "" {
		return idle, idle + " wants no pods"
	}
	return "", ""
}
