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
	case err == nil && (cached.UID != object.GetUID() || cached.Generation != object.GetGeneration()):
		return fmt.Errorf("%w: it changed while it was being checked", ErrOtherVersion)
	}
	return err
}

// KnowsCached is Knows for one of the many objects that the session has cached. A watch cache
// takes changes in order, so one request for the newest of them answers for all the checks.
func (v *View) KnowsCached(ctx context.Context, replica *Replica, resource Resource, object metav1.Object) error {
	type key struct {
		client   *Client
		resource Resource
	}
	// version is empty if nothing was asked.
	version, err := shared(ctx, v, key{replica.Client, resource}, v.newest(), func(ctx context.Context) (string, error) {
		newest := v.store(resource.All()).newestObject()
		if newest == nil {
			return "", nil
		}
		head, err := Decode[metav1.PartialObjectMetadata](newest)
		if err != nil {
			return "", err
		}
		return head.ResourceVersion, replica.Knows(ctx, resource, head)
	})
	if version == object.GetResourceVersion() || err == nil && IsOlder(object.GetResourceVersion(), version) {
		return err
	}
	return replica.Knows(ctx, resource, object)
}

func (s *store) newestObject() (newest *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range s.objects {
		if newest == nil || IsOlder(newest.ResourceVersion, object.ResourceVersion) {
			newest = object
		}
	}
	return newest
}
