package races

import (
	held "github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/lab"
)

var defaultServiceAccount = race{
	Race: Race{
		Name: "default-serviceaccount", Summary: "a namespace is active before it has the account that its pods need",
		Upstream: "https://github.com/kubernetes/kubernetes/issues/66689", NeedsLocal: needsStopped,
	},
	script: &scriptWindows{kind: held.Account},
	open: func(b *lab.Bench, _ bool) window {
		const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-new}}"
		start := b.StopControllers()
		return window{
			close: start, naive: kstatusCurrent(b, namespace),
			gate: b.Apply(namespace), reason: "no default ServiceAccount",
			symptom: `serviceaccount "default" not found`, request: func() error {
				return b.Try(b.Cluster, "{apiVersion: v1, kind: Pod, metadata: {name: next, namespace: $NS-new}, spec: {"+lab.PodSpec+"}}")
			},
		}
	},
}
