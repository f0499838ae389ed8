package checks

import (
	"context"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/internal/kube"
)

// crdMemory is what a gate's looks at one CRD on one replica keep between them.
type crdMemory struct {
	looked atomic.Bool
	// answered has each version that has answered requests, as a servedVersion.
	answered sync.Map
}

type servedVersion struct{ name, resourceVersion string }

func (p crdProver) memoryOf(replica *kube.Replica) *crdMemory {
	type key struct{ crd, replica string }
	return kube.Local(p.view, key{p.crd.Name, replica.Name}, func(context.Context) *crdMemory { return &crdMemory{} })
}

// crdAnswers wait for what a look at a CRD may share with the looks at others.
type crdAnswers struct {
	// answersStand reports whether a version that has answered requests, and is still in discovery, need not be asked again.
	answersStand func() bool
	// knowsCRD returns nil if the replica has the definition as we read it.
	knowsCRD func() error
}

// askAhead sends the shared requests together, for a look that is likely to need them all. A retry needs only the first that fails.
func (p crdProver) askAhead(ctx context.Context, replica *kube.Replica, resources []kube.Resource, memory *crdMemory) crdAnswers {
	view := p.view
	answers := crdAnswers{
		answersStand: func() bool { return false },
		knowsCRD:     func() error { return replica.Knows(ctx, kube.CRDs, p.crd) },
	}
	if isRetry := memory.looked.Swap(true) && !view.Confirming(); isRetry {
		return answers
	}
	for _, resource := range resources {
		kube.Ahead(func() (*metav1.APIResourceList, error) {
			return view.GroupVersion(ctx, replica.Client, resource.GVK().GroupVersion())
		})
	}
	knows := kube.Ahead(func() (struct{}, error) { return struct{}{}, view.KnowsAmongMany(ctx, replica, kube.CRDs, p.crd) })
	answers.knowsCRD = func() error {
		_, err := knows()
		return err
	}
	// A kind is served from the cache that discovery is made from. Only etcd and a conversion webhook can fail behind it.
	if conversion := p.crd.Spec.Conversion; view.Confirming() && (conversion == nil || conversion.Webhook == nil) {
		reached := kube.Ahead(func() (kube.Response, error) { return view.ListForAll(ctx, replica, shortList(resources[0])) })
		answers.answersStand = func() bool {
			_, err := reached()
			return err == nil
		}
	}
	return answers
}
