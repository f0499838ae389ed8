package window

import (
	"strings"

	"github.com/phasegate/phasegate/internal/kube"
)

// accountWindows keeps a new namespace without its default ServiceAccount.
func accountWindows(_ *Stage, w *write) []*window {
	if !w.creates() || !w.object.is(kube.Namespaces) {
		return nil
	}
	namespace := w.object
	account := &object{resource: kube.ServiceAccounts}
	account.Namespace = namespace.Name
	account.Name = "default"
	return []*window{{
		id: ID{Account, namespace.Name}, subject: namespace,
		symptom: "the namespace did not have its default ServiceAccount yet",
		postpones: func(next *write) bool {
			return next.creates() && next.object.is(kube.ServiceAccounts) && next.object.place() == account.place()
		},
		shows: reading(account),
		meets: func(r *Request) bool {
			return r.Namespace == namespace.Name && (r.isOf(kube.Pods) && r.isAdmitted() || r.Name == account.Name && r.isAbout(account))
		},
		spoils: func(r *Request) bool {
			return strings.Contains(r.Message, `"default" not found`) && (r.isAdmitted() || r.looks())
		},
		advice: always(waitFor(namespace.String())),
	}}
}
