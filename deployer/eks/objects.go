package eks

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
)

const pauseImage = "registry.k8s.io/pause:3.10"

func clientOf(view *gate.View) *kube.Client { return (*kube.View)(view).Client() }

// refused is the observation of a task whose request failed.
func refused(err error) gate.Observation {
	if apierrors.IsInvalid(err) {
		return gate.Failed("%v", err)
	}
	return gate.Unable(err)
}

func typeOf(resource kube.Resource) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: resource.APIVersion(), Kind: resource.Kind}
}

// createUnlessThere makes an object that has only metadata.
func createUnlessThere(ctx context.Context, view *gate.View, resource kube.Resource, meta metav1.ObjectMeta) error {
	object := &metav1.PartialObjectMetadata{TypeMeta: typeOf(resource), ObjectMeta: meta}
	if _, err := kube.Post(ctx, clientOf(view), resource.Path(meta.Namespace), object); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// specified is an object of any kind that has a spec.
type specified[Spec any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

// apply creates or updates an object.
func apply[Spec any](ctx context.Context, client *kube.Client, resource kube.Resource, namespace, name string, spec Spec) error {
	body, err := json.Marshal(specified[Spec]{typeOf(resource), metav1.ObjectMeta{Namespace: namespace, Name: name}, spec})
	if err != nil {
		return err
	}
	_, err = client.Do(ctx, kube.Request{
		Method: http.MethodPatch, Path: resource.Path(namespace, name), ContentType: kube.ApplyPatch, Body: body,
		Query: url.Values{"fieldManager": {"phasegate"}, "force": {"true"}},
	})
	return err
}
