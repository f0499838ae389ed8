package races

import (
	"context"
	"errors"
	"strings"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/lab"
)

// What the webhook races share.

const failedCall = "failed calling webhook"

// workingWebhook installs a webhook and proves it, so that the fault that follows is the only one.
func workingWebhook(b *lab.Bench, pods int, webhook lab.Webhook) (manifests []string, checks []gate.Check) {
	b.Serve(lab.Policy)
	manifests = []string{lab.Deployment("hook", pods, ""), lab.Service("hook"), webhook.String()}
	checks = b.Apply(manifests...)
	b.Open(checks...)
	return manifests, checks
}

// awaitRefusal lets a change to a webhook reach the apiserver, which takes a few milliseconds.
func awaitRefusal(b *lab.Bench, symptom string) {
	b.Await("the fault to take effect", func(ctx context.Context, view *kube.View) error {
		if err := dryRunConfigMap(ctx, view.Client(), b.Name); err == nil || !strings.Contains(err.Error(), symptom) {
			return errors.Join(errors.New("not refused for it yet"), err)
		}
		return nil
	})
}

func createConfigMap(b *lab.Bench) func() error {
	return func() error { return b.Try(b.Cluster, lab.ConfigMap("next", "fine")) }
}
