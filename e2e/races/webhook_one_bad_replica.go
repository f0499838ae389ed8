package races

import (
	"cmp"
	"fmt"

	held "github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

var webhookOneBadReplica = race{
	Race: Race{
		Name: "webhook-one-bad-replica", Summary: "one of a webhook's pods has a certificate of its own, so errors come and go",
		Upstream: "https://github.com/percona/percona-xtradb-cluster-operator/pull/2458", NeedsLocal: needsPods,
	},
	script: &scriptWindows{kind: held.Webhook, fault: simulation.WrongCertificate, onePod: true},
	open: func(b *lab.Bench, _ bool) window {
		const pods = 3
		_, installed := workingWebhook(b, pods, lab.Webhook{})
		bad := b.Pods("hook", pods)[0]
		return window{
			close: b.Break(simulation.WrongCertificate, bad), naive: dryRunAccepted(b),
			gate: installed, reason: bad + " is Ready, but its certificate does not match",
			symptom: "certificate signed by unknown authority", request: func() (err error) {
				for turn := range pods {
					err = cmp.Or(err, b.Try(b.Cluster, lab.ConfigMap(fmt.Sprint("next-", turn), "fine")))
				}
				return err
			},
		}
	},
}
