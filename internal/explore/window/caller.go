package window

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/phasegate/phasegate/internal/kube"
)

// caller has the fields in which a webhook configuration, a CRD or an APIService names a Service.
type caller struct {
	Webhooks []hook `json:"webhooks"`
	Spec     struct {
		admissionv1.WebhookClientConfig
		Group                 string `json:"group"`
		Version               string `json:"version"`
		InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify"`
		Conversion            struct {
			// Stored is the field's place in the version that etcd has.
			Stored  admissionv1.WebhookClientConfig `json:"webhookClientConfig"`
			Webhook struct {
				ClientConfig admissionv1.WebhookClientConfig `json:"clientConfig"`
			} `json:"webhook"`
		} `json:"conversion"`
	} `json:"spec"`

	object *object
}

// hook has the fields that both sorts of webhook share.
type hook struct{ admissionv1.ValidatingWebhook }

func (h hook) failsOpen() bool {
	return h.FailurePolicy != nil && *h.FailurePolicy == admissionv1.Ignore
}

func (h hook) hasRule(wanted func(admissionv1.RuleWithOperations) bool) bool {
	return slices.ContainsFunc(h.Rules, wanted)
}

// call is one use of a Service.
type call admissionv1.WebhookClientConfig

func (c call) service() types.NamespacedName {
	if c.Service == nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName{Namespace: c.Service.Namespace, Name: c.Service.Name}
}

func (c *caller) calls() []call {
	calls := []call{call(c.Spec.WebhookClientConfig), call(c.Spec.Conversion.Stored), call(c.Spec.Conversion.Webhook.ClientConfig)}
	for _, one := range c.Webhooks {
		calls = append(calls, call(one.ClientConfig))
	}
	return slices.DeleteFunc(calls, func(one call) bool { return one.Service == nil })
}

func (c *caller) callsService(service types.NamespacedName) bool {
	return slices.ContainsFunc(c.calls(), func(one call) bool { return one.service() == service })
}

// lacksBundle is also true of the line end with which scaffolded manifests hold the place.
func (c *caller) lacksBundle() bool {
	return !c.Spec.InsecureSkipTLSVerify && slices.ContainsFunc(c.calls(), func(one call) bool { return len(bytes.TrimSpace(one.CABundle)) == 0 })
}

func (c *caller) bundles() (all []byte) {
	for _, one := range c.calls() {
		all = append(all, one.CABundle...)
	}
	return all
}

// kind is that of the window on the answers to its calls.
func (c *caller) kind() Kind {
	switch {
	case c.object.is(kube.CRDs):
		return Conversion
	case c.object.is(kube.APIServices):
		return APIService
	}
	return Webhook
}

func (c *caller) target() string {
	if c.kind() == Webhook {
		return "webhook/" + c.object.Name
	}
	return c.object.String()
}

var callerFolders = []string{
	kube.MutatingWebhooks.Plural, kube.ValidatingWebhooks.Plural,
	kube.CRDs.Group + "/" + kube.CRDs.Plural, kube.APIServices.Group + "/" + kube.APIServices.Plural,
}

// noteInstalledCallers finds those that were there before the command, whose gates have proven them.
func (s *Stage) noteInstalledCallers() {
	for _, folder := range callerFolders {
		for _, stored := range s.storedIn(folder, `"service"`) {
			s.noteCaller(&write{after: stored, object: stored})
		}
	}
	for _, one := range s.callers {
		for _, used := range one.calls() {
			s.proven[used.service()] = true
		}
	}
}

// noteCaller keeps one that is deleted, so that a report can still name it.
func (s *Stage) noteCaller(w *write) {
	if !w.after.is(kube.MutatingWebhooks, kube.ValidatingWebhooks, kube.CRDs, kube.APIServices) {
		return
	}
	one := as[caller](w.after)
	one.object = w.after
	s.callers[w.after.key] = one
}

// callersOf returns those of a Service.
func (s *Stage) callersOf(service types.NamespacedName) []*caller {
	return slices.DeleteFunc(s.allCallers(), func(one *caller) bool { return !one.callsService(service) })
}

func (s *Stage) allCallers() []*caller {
	return slices.SortedFunc(maps.Values(s.callers), func(a, b *caller) int { return cmp.Compare(a.object.key, b.object.key) })
}

func (s *Stage) hooksOf(service types.NamespacedName) (hooks []hook) {
	for _, one := range s.callersOf(service) {
		for _, h := range one.Webhooks {
			if call(h.ClientConfig).service() == service {
				hooks = append(hooks, h)
			}
		}
	}
	return hooks
}
