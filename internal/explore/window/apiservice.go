package window

import "net/http"

// apiServiceWindow leaves the APIService not Available, so a watch of it is a wait.
func apiServiceWindow(of *caller) *window {
	group := of.Spec.Group
	return &window{
		id: ID{APIService, of.object.Name}, nudges: true, inDiscovery: true,
		symptom: "the pods were Ready, and the aggregated API did not answer yet",
		shows:   func(r *Request) bool { return r.looksAt(of.object) || r.discovers(group) && r.looks() },
		meets:   func(r *Request) bool { return r.IsResourceRequest && r.APIGroup == group || r.discovers(group) },
		spoils:  func(r *Request) bool { return r.Code == http.StatusServiceUnavailable },
		advice:  always(waitFor(of.object.String())),
	}
}
