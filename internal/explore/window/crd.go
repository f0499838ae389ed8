package window

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
)

// definition has what windows need of a CRD.
type definition struct {
	Spec struct {
		Group    string          `json:"group"`
		Names    json.RawMessage `json:"names"`
		Versions []struct {
			Name    string `json:"name"`
			Served  bool   `json:"served"`
			Storage bool   `json:"storage"`
		} `json:"versions"`
	} `json:"spec"`
}

// isOfCRD reports whether the request is for the resource that a CRD defines.
func (r *Request) isOfCRD(crd *object) bool {
	return r.IsResourceRequest && r.groupResource().String() == crd.Name
}

// crdWindows keeps the apiserver from hearing of a new or changed CRD.
func crdWindows(s *Stage, w *write) []*window {
	if !w.asksFor(kube.CRDs) {
		return nil
	}
	crd := w.object
	spec := as[definition](crd).Spec
	opened := &window{
		id: ID{CRD, crd.Name}, subject: crd, hidden: true, inDiscovery: true,
		symptom: "the apiserver still served the CRD as it was before",
		shows:   func(r *Request) bool { return awaitedByGate(crd)(r) || r.discovers(spec.Group) && r.looks() },
		meets:   func(r *Request) bool { return r.isOfCRD(crd) },
		spoils: func(r *Request) bool {
			unserved := r.Code == http.StatusNotFound && (w.creates() || r.Message == "" || r.isAdmitted())
			return unserved || r.pruned || r.isAdmitted() && (r.Code == http.StatusBadRequest || r.Code == http.StatusUnprocessableEntity)
		},
		advice: always(waitFor(crd.String())),
	}
	// The stored version needs no conversion webhook, which has a window of its own.
	for _, version := range spec.Versions {
		if version.Served && version.Storage {
			opened.checks = []gate.Check{checks.CRDVersion(crd.Name, version.Name)}
		}
	}
	switch {
	case !w.creates():
	case s.options.ReplicaLag:
		opened.symptom = "the CRD was Established, and this apiserver did not serve it yet"
		opened.amend = withStatus(fmt.Sprintf(`{"acceptedNames": %s, "conditions": [%s, %s]}`, spec.Names,
			condition("NamesAccepted", "True", "NoConflicts"), condition("Established", "True", "InitialNamesAccepted")))
	default:
		opened.symptom = "the CRD was not Established yet"
		// With no conditions at all, kubectl wait fails on the null in place of waiting.
		opened.amend = withStatus(fmt.Sprintf(`{"conditions": [%s]}`, condition("Established", "False", "Installing")))
		whenServed := opened.shows
		opened.shows = func(r *Request) bool { return r.looksAt(crd) || whenServed(r) }
	}
	return []*window{opened}
}

func withStatus(status string) func([]byte) []byte {
	return func(stored []byte) []byte { return patched(stored, `{"status": `+status+`}`) }
}

func condition(name, status, reason string) string {
	return fmt.Sprintf(`{"type": %q, "status": %q, "reason": %q, "lastTransitionTime": %q}`,
		name, status, reason, time.Now().UTC().Format(time.RFC3339))
}
