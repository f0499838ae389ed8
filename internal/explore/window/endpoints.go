package window

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/phasegate/phasegate/internal/kube"
)

var oldEndpoints = kube.Resource{Version: "v1", Plural: "endpoints", Kind: "Endpoints", Namespaced: true}

// endpointsWindows keeps a Service's endpoints as they were. The writes are refused and not
// postponed, because the controller would take its cache for stale and stop following the pods.
func endpointsWindows(s *Stage, w *write) []*window {
	if !w.asksFor(kube.Services) || len(as[corev1.Service](w.object).Spec.Selector) == 0 {
		return nil
	}
	service := w.object
	owned := labels.Merge(service.Labels, labels.Set{discoveryv1.LabelServiceName: service.Name})
	endpoints := &object{resource: oldEndpoints, ObjectMeta: service.ObjectMeta}
	return []*window{{
		id: ID{Endpoints, service.place()}, subject: service, nudges: true, mayLookDone: !w.creates(),
		symptom: "the Service did not have its endpoints yet",
		refuses: func(next *write) bool {
			written := next.after
			if written == nil || written.Namespace != service.Namespace {
				return false
			}
			// A new Service gets its Endpoints at once, with no address, and kubectl wait needs them to exist.
			hasAddress := strings.Contains(string(written.raw), `"addresses"`)
			return hasAddress && (written.is(oldEndpoints) && written.Name == service.Name ||
				written.is(kube.EndpointSlices) && written.Labels[discoveryv1.LabelServiceName] == service.Name)
		},
		shows: func(r *Request) bool {
			isSlice := r.Name == "" && r.selects(owned, discoveryv1.LabelManagedBy) || strings.HasPrefix(r.Name, service.Name+"-")
			return r.looksAt(endpoints) || r.looks() && r.isOf(kube.EndpointSlices) && r.isIn(service.Namespace) && isSlice
		},
		meets:  func(r *Request) bool { return r.isProxyTo(service.Namespace, service.Name) },
		spoils: (*Request).Failed,
		needs: func(other *window) bool {
			return other.template != nil && s.leadsTo(service.Namespace, service.Name, other.template.Pod)
		},
		advice: always(waitFor(service.String())),
	}}
}

func (r *Request) isProxyTo(namespace, service string) bool {
	return r.isOf(kube.Services) && r.reachesPod() && r.Namespace == namespace && podName(r) == service
}
