package races

import (
	"github.com/phasegate/phasegate/internal/lab"
)

var webhookServiceMissing = race{
	Race: Race{
		Name: "webhook-service-missing", Summary: "a webhook's pods are ready before its Service exists",
		Upstream: "https://github.com/kubevirt/hyperconverged-cluster-operator", NeedsLocal: needsPods,
	},
	open: func(b *lab.Bench, _ bool) window {
		const symptom = `service "hook" not found`
		b.Serve(lab.Policy)
		manifests := []string{lab.Deployment("hook", 1, ""), lab.Webhook{}.String()}
		installed := b.Apply(manifests...)
		awaitRefusal(b, symptom)
		return window{
			close: func() { b.Apply(lab.Service("hook")) }, naive: kstatusCurrent(b, manifests...),
			gate: installed, reason: "service/$NS/hook does not exist",
			request: createConfigMap(b), symptom: symptom,
		}
	},
}
