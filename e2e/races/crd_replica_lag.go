package races

import (
	"strings"

	held "github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/controlplane"
)

var crdReplicaLag = race{
	Race: Race{
		Name: "crd-replica-lag", Summary: "a CRD is Established while another apiserver does not serve it",
		Upstream: "https://github.com/kubernetes/kubernetes/pull/99199", NeedsLocal: needsEtcd,
	},
	script: &scriptWindows{kind: held.CRD},
	open: func(b *lab.Bench, _ bool) window {
		release := b.Stall(b.Local.StallWatches(faulty, controlplane.CRDKeys))
		return window{
			close: release,
			naive: conditionTrue(b, lab.CRD{}.String(), "Established"),
			gate:  b.Apply(lab.CRD{}.String()), reason: strings.TrimPrefix(b.Replicas[faulty], "https://") + ": Established, but",
			request: listGadgets(b, b.Replica(faulty)), symptom: "404",
		}
	},
}
