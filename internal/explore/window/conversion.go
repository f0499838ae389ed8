package window

import "strings"

// conversionWindow is nil for a CRD with one version, which converts nothing.
func conversionWindow(of *caller) *window {
	crd := of.object
	if len(as[definition](crd).Spec.Versions) < 2 {
		return nil
	}
	return &window{
		id:      ID{Conversion, crd.Name},
		symptom: "the pods were Ready, and the conversion webhook did not answer yet",
		shows:   awaitedByGate(crd),
		meets:   func(r *Request) bool { return r.isOfCRD(crd) },
		spoils:  func(r *Request) bool { return strings.Contains(r.Message, "conversion webhook for") },
		needs:   func(other *window) bool { return other.id == ID{CRD, crd.Name} },
		advice:  always(waitFor(crd.String())),
	}
}
