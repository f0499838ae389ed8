package kube

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrOtherVersion says that a replica's watch cache does not hold the object as it was read.
var ErrOtherVersion = errors.New("another version of it is in force")

// Knows returns nil if the replica's watch cache, which feeds its admission
// chain and its CRD handlers, holds this generation of a cluster-scoped object.
func (r *Replica) Knows(ctx context.Context, resource Resource, object metav1.Object) error {
	version := object.GetResourceVersion()
	cached, err := Call[metav1.PartialObjectMetadata](ctx, r.Client, Request{
		Path:   resource.Path("", object.GetName()),
		Query:  url.Values{"resourceVersion": {version}},
		Accept: AcceptMetadata,
	})
	switch {
	case apierrors.IsTimeout(err), apierrors.IsNotFound(err):
		return fmt.Errorf("%w: the apiserver has not caught up with resourceVersion %s", ErrOtherVersion, version)
	case err == nil && !isSameGeneration(cached, object):
		return fmt.Errorf("%w: it changed while it was being checked", ErrOtherVersion)
	}
	return err
}

// isSameGeneration looks at deletion too, which does not raise a CRD's generation.
func isSameGeneration(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && a.GetDeletionTimestamp().Equal(b.GetDeletionTimestamp())
}

// KnowsAmongMany is Knows for when many checks ask at once. One list of the replica's watch cache answers for all that it agrees with.
func (v *View) KnowsAmongMany(ctx context.Context, replica *Replica, resource Resource, object metav1.Object) error {
	type key struct {
		client   *Client
		resource Resource
	}
	versions, err := shared(ctx, v, key{replica.Client, resource}, v.newest(), func(ctx context.Context) (map[string]string, error) {
		return replica.cachedVersions(ctx, resource)
	})
	if err == nil && versions[object.GetName()] == object.GetResourceVersion() {
		return nil
	}
	return replica.Knows(ctx, resource, object)
}

// cachedVersions has the resourceVersion of each object in the replica's watch cache, by name.
func (r *Replica) cachedVersions(ctx context.Context, resource Resource) (map[string]string, error) {
	request := resource.All().Metadata().request("PartialObjectMetadataList")
	request.Query.Set("resourceVersion", "0")
	listed, err := listPage(ctx, r.Client, request)
	if err != nil {
		return nil, err
	}
	versions := map[string]string{}
	for _, item := range listed.Items {
		object, err := newObject(item)
		if err != nil {
			return nil, err
		}
		versions[object.Name] = object.ResourceVersion
	}
	return versions, nil
}

// ListForAll shows whether the replica reaches etcd, for which any list will do. The first check to ask gives the list, and the rest share its answer.
func (v *View) ListForAll(ctx context.Context, replica *Replica, list Request) (Response, error) {
	type key struct{ client *Client }
	return shared(ctx, v, key{replica.Client}, v.newest(), func(ctx context.Context) (Response, error) { return replica.Do(ctx, list) })
}
