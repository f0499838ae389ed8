package window

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/certs"
	"github.com/phasegate/phasegate/internal/local/certmanager"
)

// statusWindows keeps back the status that a backend, or the stand-in for cert-manager, writes for a custom resource.
func statusWindows(s *Stage, w *write) []*window {
	custom := w.object
	byStandIn := custom.is(certs.Certificates, certs.Issuers, certs.ClusterIssuers)
	if !w.asksFor() || kube.IsBuiltIn(custom.resource.Group) || len(s.backends) == 0 && !byStandIn {
		return nil
	}
	needs := func(other *window) bool { return s.controllerNeeds(custom, other) }
	status := &window{
		id: ID{Status, custom.title()}, subject: custom, mayLookDone: !w.creates(),
		symptom:   "its controller had not written its status yet",
		postpones: func(next *write) bool { return next.Key == custom.key && next.changesStatus() },
		shows:     reading(custom),
		needs:     needs,
		advice:    always(waitFor(custom.String())),
	}
	if byStandIn {
		return []*window{status}
	}
	// To wait for something that the controller makes is to wait for the controller, though not for the status.
	made := &window{
		subject: custom, part: custom.key, needs: needs,
		shows: func(r *Request) bool {
			return r.IsResourceRequest && r.looks() && r.Namespace != "" && (custom.Namespace == "" || r.namespace() == custom.Namespace)
		},
	}
	return []*window{status, made}
}

// controllerNeeds picks what can keep a custom resource's controller from acting on it.
func (s *Stage) controllerNeeds(custom *object, other *window) bool {
	ofCertManager := custom.resource.Group == certs.Group
	switch other.id.Kind {
	case Pods:
		return ofCertManager && certmanager.Owns(other.template.Pod) || !ofCertManager && s.runsBackend(other.template.Pod)
	case CRD:
		return !ofCertManager || strings.HasSuffix(other.subject.Name, "."+certs.Group)
	case Account:
		return !ofCertManager && other.subject.Name == custom.Namespace
	case Policy:
		return other.subject.is(kube.Quotas) && other.subject.Namespace == custom.Namespace
	case Conversion:
		return other.subject.Name == custom.groupResource().String()
	case Webhook:
		return slices.ContainsFunc(s.hooksOf(other.silence.service), func(h hook) bool {
			return !h.failsOpen() && h.hasRule(func(rule admissionv1.RuleWithOperations) bool {
				return covers(rule, admissionv1.Update, custom.groupResource(), "") || covers(rule, admissionv1.Update, custom.groupResource(), "status")
			})
		})
	case Status, CA:
		// One resource refers to another by name, as a Certificate does to its Issuer, and that to a Secret.
		names := func(name string) bool { return name != "" && bytes.Contains(custom.Spec, []byte(strconv.Quote(name))) }
		if other.subject.key == custom.key {
			return other.secret != ""
		}
		return other.id.Kind == Status && other.subject.Kind != custom.Kind && names(other.subject.Name) || names(other.secret)
	}
	return false
}
