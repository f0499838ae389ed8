package probe

import (
	"context"

	"github.com/phasegate/phasegate/internal/kube"
)

// Preload starts on what every proof of a webhook needs, so that it shares a round trip with the read of the webhook itself.
func Preload(view *kube.View) {
	view.Preload(kube.MutatingWebhooks.All(), kube.ValidatingWebhooks.All(), kube.Namespaces.All().Metadata())
	view.PreloadReplicas()
	type key struct{}
	kube.Local(view, key{}, func(ctx context.Context) *struct{} {
		go NewMatcher(ctx, view.Aside()) //nolint:errcheck // it remembers who we are, and the next call reports a failure
		return &struct{}{}
	})
}
