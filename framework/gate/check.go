package gate

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/phasegate/phasegate/internal/kube"
)

// Check is one thing that must be ready.
type Check struct {
	// Name identifies the check in messages and reports, the same in every run.
	Name string
	// Expected completes "expected ...", for the message of a timeout.
	Expected string
	// Observe looks once and changes nothing. One gate never runs it twice at a time.
	Observe func(ctx context.Context, view *View) Observation
}

// View is the cluster as one observation sees it. A check that only calls Get
// is observed again when those objects change; any other is polled.
type View kube.View

// Get returns an object from the cache that the gate's checks share.
func (v *View) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	view := (*kube.View)(v)
	served, err := view.ForKind(ctx, kind)
	if err != nil {
		return nil, err
	}
	fields, err := kube.Get[kube.Fields](ctx, view, served.In(namespace), name)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(*fields)}
	object.SetGroupVersionKind(kind)
	return object, nil
}

// Config returns the settings for requests of the check's own.
func (v *View) Config() *rest.Config { return (*kube.View)(v).Config() }
