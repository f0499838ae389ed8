package races

import (
	held "github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

var conversionNotServing = race{
	Race: Race{
		Name: "conversion-not-serving", Summary: "a CRD is Established while its conversion webhook does not answer",
		Upstream: "https://github.com/kubernetes-sigs/cluster-api/pull/10201", NeedsLocal: needsPods,
	},
	script: &scriptWindows{kind: held.Conversion},
	open: func(b *lab.Bench, _ bool) window {
		crd := lab.CRD{Converted: true}.String()
		installed := b.Apply(lab.Deployment("hook", 1, ""), lab.Service("hook"), crd)
		b.Open(installed...)
		return window{
			close: b.Break(simulation.Closed), naive: conditionTrue(b, crd, "Established"),
			gate: installed, reason: "a conversion cannot be made",
			request: func() error { return b.Try(b.Cluster, lab.Gadget("v2", "next", "")) }, symptom: "conversion webhook for",
		}
	},
}
