package races

import (
	"github.com/phasegate/phasegate/internal/lab"
)

var statusStale = race{
	Race: Race{
		Name: "status-stale", Summary: "Ready is still true from before the spec changed",
		Upstream: "https://github.com/kubernetes/kubectl/issues/1414",
	},
	open: func(b *lab.Bench, _ bool) window {
		b.Open(b.Apply(lab.CRD{}.String())...)
		b.Apply(lab.Gadget("v1", "one", "version: first"))
		reconcileGadget(b, "first", 1)
		changed := lab.Gadget("v1", "one", "version: second")
		return window{
			close: func() { reconcileGadget(b, "second", 2) }, naive: conditionTrue(b, changed, "Ready"),
			gate: b.Apply(changed), reason: "observedGeneration is 1, and generation is 2",
			request: useGadget(b, "second"), symptom: "still of the first version",
		}
	},
}
