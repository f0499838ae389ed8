package simulation

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/mark"
)

// caller has the fields in which a webhook configuration, a CRD or an APIService names a Service.
type caller struct {
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []struct {
		ClientConfig admissionv1.WebhookClientConfig `json:"clientConfig"`
	} `json:"webhooks"`
	Spec struct {
		admissionv1.WebhookClientConfig `json:",inline"`
		InsecureSkipTLSVerify           bool `json:"insecureSkipTLSVerify"`
		Conversion                      struct {
			Webhook struct {
				ClientConfig admissionv1.WebhookClientConfig `json:"clientConfig"`
			} `json:"webhook"`
		} `json:"conversion"`
	} `json:"spec"`
}

// call is one use of a Service. Its path is where the caBundle goes, or empty if none may be set.
type call struct {
	admissionv1.WebhookClientConfig
	path string
}

func (c *caller) calls() []call {
	return slices.DeleteFunc(c.clients(), func(c call) bool { return c.Service == nil })
}

// clients also has the webhooks that are called by URL.
func (c *caller) clients() []call {
	calls := []call{
		{c.Spec.Conversion.Webhook.ClientConfig, "/spec/conversion/webhook/clientConfig/caBundle"},
		{c.Spec.WebhookClientConfig, "/spec/caBundle"},
	}
	if c.Spec.InsecureSkipTLSVerify {
		calls[1].path = ""
	}
	for i, hook := range c.Webhooks {
		calls = append(calls, call{hook.ClientConfig, fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i)})
	}
	return slices.DeleteFunc(calls, func(c call) bool { return c.Service == nil && c.URL == nil })
}

// callerKinds are the kinds that make an apiserver call a Service.
var callerKinds = []kube.Resource{kube.MutatingWebhooks, kube.ValidatingWebhooks, kube.CRDs, kube.APIServices}

// prepareCallers does what an operator or a CA injector would once a pod runs:
// it fills each empty caBundle. In the same write it marks who answers.
func (n *Network) prepareCallers(ctx context.Context, view *kube.View) error {
	var errs []error
	for _, resource := range callerKinds {
		callers, err := kube.List[caller](ctx, view, resource.All(), nil)
		errs = append(errs, err)
		for _, one := range callers {
			errs = append(errs, n.prepare(ctx, view, resource, one))
		}
	}
	return errors.Join(errs...)
}

func (n *Network) prepare(ctx context.Context, view *kube.View, resource kube.Resource, one *caller) error {
	var changes []patchOperation
	marks := map[string][]string{mark.StandIn: nil, mark.Backend: nil}
	for _, call := range one.calls() {
		service, err := kube.GetAnywhere[corev1.Service](ctx, view, kube.Services, call.Service.Namespace, call.Service.Name)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		pods, err := podsOf(ctx, view, service)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(pods, mark.IsSimulatedPod)
		if i < 0 {
			continue
		}
		services, err := servicesOf(ctx, view, pods[i])
		if err != nil {
			return err
		}
		who := mark.StandIn
		name := service.Namespace + "/" + service.Name
		byImage := slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
			target, _ := kube.TargetPort(pods[i], p)
			return p.Port == *cmp.Or(call.Service.Port, new(int32(443))) && n.runsByImage(pods[i], target)
		})
		if byImage || n.backends.behind(services) != nil {
			who = mark.Backend
		}
		if !slices.Contains(marks[who], name) {
			marks[who] = append(marks[who], name)
		}
		if byImage {
			continue // as in a real cluster, its caBundle is the install's own business
		}
		bundle, err := n.caBundleFor(ctx, view, resource, one, pods[i], service, call.CABundle)
		if err != nil {
			return err
		} else if call.path != "" && !bytes.Equal(bundle, call.CABundle) {
			changes = append(changes, patchOperation{"add", call.path, bundle})
		}
	}
	annotations := map[string]string{}
	for key, services := range marks {
		annotations[key] = strings.Join(services, ",")
	}
	return patch(ctx, view, resource, one.ObjectMeta, annotations, changes)
}

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// patch sets annotations, removing the empty ones, and makes other changes, if the object is still as it was read.
func patch(
	ctx context.Context, view *kube.View, resource kube.Resource, object metav1.ObjectMeta,
	annotations map[string]string, changes []patchOperation,
) error {
	for key, value := range annotations {
		path := "/metadata/annotations/" + strings.ReplaceAll(key, "/", "~1")
		switch {
		case object.Annotations[key] == value:
		case value == "":
			changes = append(changes, patchOperation{Op: "remove", Path: path})
		default:
			changes = append(changes, patchOperation{"add", path, value})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if object.Annotations == nil {
		changes = slices.Insert(changes, 0, patchOperation{"add", "/metadata/annotations", struct{}{}})
	}
	body, err := json.Marshal(append(changes, patchOperation{"replace", "/metadata/resourceVersion", object.ResourceVersion}))
	if err != nil {
		return err
	}
	_, err = view.Client().Do(ctx, kube.Request{
		Method: http.MethodPatch, Path: resource.Path("", object.Name), Query: url.Values{"fieldManager": {"phasegate-stand-in"}},
		ContentType: kube.JSONPatch, Accept: kube.AcceptMetadata, Body: body,
	})
	return err
}
