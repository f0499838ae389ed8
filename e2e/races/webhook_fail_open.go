package races

import (
	"errors"
	"strings"

	held "github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

var webhookFailOpen = race{
	Race: Race{
		Name: "webhook-fail-open", Summary: "under failurePolicy Ignore, a webhook that is down lets everything through",
		Upstream: "https://github.com/open-feature/open-feature-operator/issues/654", NeedsLocal: needsPods,
	},
	script: &scriptWindows{kind: held.Webhook},
	open: func(b *lab.Bench, _ bool) window {
		_, installed := workingWebhook(b, 1, lab.Webhook{FailOpen: true})
		return window{
			close: b.Break(simulation.Closed), naive: dryRunAccepted(b),
			gate: installed, reason: "lets requests through unchecked",
			symptom: "was stored", request: func() error {
				err := b.Try(b.Cluster, lab.ConfigMap("next", "forbidden"))
				if err == nil {
					return errors.New("an object that the webhook forbids was stored")
				} else if strings.Contains(err.Error(), lab.Denial) {
					return nil
				}
				return err
			},
		}
	},
}
