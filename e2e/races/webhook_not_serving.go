package races

import (
	held "github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

var webhookNotServing = race{
	Race: Race{
		Name: "webhook-not-serving", Summary: "a webhook's pod is Ready before its port is open",
		Upstream: "https://github.com/metallb/metallb/issues/1610", NeedsLocal: needsPods,
	},
	script: &scriptWindows{kind: held.Webhook},
	open: func(b *lab.Bench, _ bool) window {
		manifests, installed := workingWebhook(b, 1, lab.Webhook{})
		return window{
			close: b.Break(simulation.Closed), naive: kstatusCurrent(b, manifests...),
			gate: installed, reason: "connection refused",
			request: createConfigMap(b), symptom: "connection refused",
		}
	},
}
