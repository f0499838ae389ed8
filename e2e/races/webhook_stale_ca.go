package races

import (
	"encoding/base64"

	held "github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/probe"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/pki"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

var webhookStaleCA = race{
	Race: Race{
		Name: "webhook-stale-ca", Summary: "an upgrade replaces the caBundle while the pods keep their old certificate",
		Upstream: "https://github.com/aws/eks-charts/issues/562", NeedsLocal: needsPods,
	},
	script: &scriptWindows{kind: held.Webhook, fault: simulation.WrongCertificate},
	open: func(b *lab.Bench, _ bool) window {
		const symptom = "certificate signed by unknown authority"
		manifests, installed := workingWebhook(b, 1, lab.Webhook{})
		trust := func(authority []byte) {
			b.Apply(lab.Webhook{Client: "service: {namespace: $NS, name: hook}, caBundle: " + base64.StdEncoding.EncodeToString(authority)}.String())
		}
		matching := lab.Get[probe.Configuration](b, kube.ValidatingWebhooks.Path("", b.Name)).Webhooks[0].ClientConfig.CABundle
		trust(pki.NewAuthority("rotated").Cert)
		awaitRefusal(b, symptom)
		return window{
			close: func() { trust(matching) }, naive: kstatusCurrent(b, manifests...),
			gate: installed, reason: symptom,
			request: createConfigMap(b), symptom: symptom,
		}
	},
}
