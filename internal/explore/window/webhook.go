package window

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/phasegate/phasegate/internal/kube"
)

// webhookWindow is for all the webhooks that one Service answers, since they cannot be late one by one.
func (s *Stage) webhookWindow(service types.NamespacedName) *window {
	configurations := func() []*caller {
		return slices.DeleteFunc(s.callersOf(service), func(one *caller) bool { return one.kind() != Webhook })
	}
	hooksFor := func(r *Request) []hook {
		return slices.DeleteFunc(s.hooksOf(service), func(h hook) bool { return !h.hasRule(r.isCoveredBy) })
	}
	opened := &window{
		id:      ID{Webhook, configurations()[0].object.Name},
		symptom: "the pods were Ready, and the webhook did not answer yet",
		shows: func(r *Request) bool {
			return slices.ContainsFunc(configurations(), func(one *caller) bool { return awaitedByGate(one.object)(r) })
		},
		meets: func(r *Request) bool { return r.isAdmitted() && len(hooksFor(r)) > 0 },
		needs: func(other *window) bool {
			return other.id.Kind == CRD && slices.ContainsFunc(s.hooksOf(service), func(h hook) bool { return h.namesCRD(other.subject) })
		},
		advice: func(*Request) []Wait {
			var waits []Wait
			for _, one := range configurations() {
				waits = append(waits, waitFor(one.target()))
			}
			return joined(waits)
		},
	}
	for _, earlier := range s.windows {
		if earlier.id.Kind == Webhook && earlier.silence.service == service {
			opened.id = earlier.id // it keeps the name of the first configuration
		}
	}
	opened.spoils = func(r *Request) bool {
		hooks := hooksFor(r)
		if r.Failed() {
			return slices.ContainsFunc(hooks, func(h hook) bool { return strings.Contains(r.Message, `failed calling webhook "`+h.Name+`"`) })
		}
		if r.wrote != nil {
			hooks = slices.DeleteFunc(hooks, func(h hook) bool { return !s.selectsObject(h, r.Namespace, r.wrote.Labels) })
		}
		if !slices.Contains(r.unreached, service) && !s.lacksBundleFor(opened, hooks, r) || r.installsServer(opened) {
			return false
		}
		for _, h := range hooks {
			if h.failsOpen() && !slices.Contains(r.Skipped, h.Name) {
				r.Skipped = append(r.Skipped, h.Name)
			}
		}
		return len(r.Skipped) > 0
	}
	return opened
}

// installsServer is true of what a webhook's own install writes for its server, and is meant to go unchecked.
func (r *Request) installsServer(w *window) bool {
	atHome := r.namespace() == "" || r.namespace() == w.silence.service.Namespace
	return atHome && kube.IsBuiltIn(r.APIGroup) && r.sharesInstallWith(w.opener)
}

// lacksBundleFor reports whether a write that the webhooks select met them with no caBundle. Such a call reaches the pod, and fails after that.
func (s *Stage) lacksBundleFor(w *window, hooks []hook, r *Request) bool {
	return r.wrote != nil && slices.ContainsFunc(hooks, func(h hook) bool { return len(h.MatchConditions) == 0 }) &&
		slices.ContainsFunc(s.blockers(w), func(other *window) bool { return other.id.Kind == CA && other.secret == "" && w.needs(other) })
}

func (s *Stage) selectsObject(h hook, namespace string, labels map[string]string) bool {
	if stored := s.stored(kube.Namespaces.Plural, "", namespace); stored != nil && !selects(h.NamespaceSelector, stored.Labels) {
		return false
	}
	return selects(h.ObjectSelector, labels)
}

// namesCRD is false of a rule for every group, which does not wait for any.
func (h hook) namesCRD(crd *object) bool {
	resource := schema.ParseGroupResource(crd.Name)
	return h.hasRule(func(rule admissionv1.RuleWithOperations) bool {
		rule.Operations = []admissionv1.OperationType{admissionv1.OperationAll}
		return slices.Contains(rule.APIGroups, resource.Group) && covers(rule, admissionv1.Create, resource, "")
	})
}

// admitsPods reports whether such a pod, if it is not the Service's own, cannot be created until the Service answers.
func (s *Stage) admitsPods(service types.NamespacedName, pod *corev1.Pod) bool {
	return slices.ContainsFunc(s.hooksOf(service), func(h hook) bool {
		return !h.failsOpen() && h.hasRule(func(rule admissionv1.RuleWithOperations) bool {
			return covers(rule, admissionv1.Create, kube.Pods.GVR().GroupResource(), "")
		}) && s.selectsObject(h, pod.Namespace, pod.Labels)
	}) && !s.leadsTo(service.Namespace, service.Name, pod)
}
