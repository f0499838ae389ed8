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
		// It remembers who we are, and the next call reports a failure.
		kube.Ahead(func() (Matcher, error) { return NewMatcher(ctx, view.Aside()) })
		return &struct{}{}
	})
}
