package probe

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apiserver/pkg/admission"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/sample"
)

// Name is the name of made-up objects. It is new in each process, so that nothing has it.
var Name = "phasegate-probe-" + rand.String(5)

// Finder finds objects to send in dry runs.
type Finder struct {
	View *kube.View
	// Namespace is tried first, as the one where the caller most likely has rights.
	Namespace string
	// Examples are objects from the user's manifests, which real webhooks are likeliest to accept.
	Examples []*unstructured.Unstructured
	// Obstacle is the first thing that kept the finder from an object that it wanted, and will go on doing so.
	Obstacle error
	// Outage is the first such thing that may pass.
	Outage error

	samples map[sampleKey]liveSample
}

func (f *Finder) note(err error) {
	if mayPass(err) {
		f.Outage = cmp.Or(f.Outage, err)
	} else {
		f.Obstacle = cmp.Or(f.Obstacle, err)
	}
}

// Creates yields dry-run creates of the resource that satisfy the selectors, likeliest to be valid first.
func (f *Finder) Creates(ctx context.Context, resource kube.Resource, namespaces, objects labels.Selector) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		places := []string{""}
		if resource.Namespaced {
			places = f.namespaces(ctx, namespaces)
		}
		for _, namespace := range places {
			for object := range f.drafts(ctx, resource, namespaces) {
				object.SetGroupVersionKind(resource.GVK())
				object.SetNamespace(namespace)
				satisfy(object, objects)
				if resource == kube.Namespaces {
					satisfy(object, namespaces)
					labelWithName(object)
				}
				apply := object.GetName() == Name && !kube.IsBuiltIn(resource.Group)
				if !yield(&Request{Resource: resource, Operation: admission.Create, Object: object, Apply: apply}) {
					return
				}
			}
		}
	}
}

// drafts yields fresh copies: of examples, of made-up objects, and of live ones.
func (f *Finder) drafts(ctx context.Context, resource kube.Resource, namespaces labels.Selector) iter.Seq[*unstructured.Unstructured] {
	// Examples are held to a few, so that a webhook that refuses them all leaves room for other kinds of probe.
	const mostExamples = 3
	return func(yield func(*unstructured.Unstructured) bool) {
		// The name is kept on a second try, for rules and conditions that look at it.
		offerCopies := func(originals []*unstructured.Unstructured) bool {
			// A webhook may quote what it is sent, so a real Secret is never copied.
			if resource == kube.Secrets {
				return true
			}
			for _, original := range originals {
				if !yield(draft(original, Name)) || !yield(draft(original, original.GetName())) {
					return false
				}
			}
			return true
		}
		examples := slices.DeleteFunc(slices.Clone(f.Examples), func(o *unstructured.Unstructured) bool {
			return o.GroupVersionKind() != resource.GVK()
		})
		if !offerCopies(examples[:min(len(examples), mostExamples)]) {
			return
		}
		for _, object := range f.madeUp(ctx, resource) {
			if !yield(object) {
				return
			}
		}
		offerCopies(f.Live(ctx, resource, namespaces, labels.Everything()))
	}
}

func draft(original *unstructured.Unstructured, name string) *unstructured.Unstructured {
	object := original.DeepCopy()
	delete(object.Object, "metadata")
	delete(object.Object, "status")
	object.SetName(name)
	object.SetLabels(original.GetLabels())
	object.SetAnnotations(original.GetAnnotations())
	return object
}

func (f *Finder) madeUp(ctx context.Context, resource kube.Resource) []*unstructured.Unstructured {
	var bodies []kube.Fields
	name := Name
	if fields, ok := sample.BuiltIn(resource.GroupKind()); ok {
		bodies = append(bodies, fields)
	} else if schema := f.schema(ctx, resource); schema != nil {
		bodies = sample.FromSchema(schema)
		if required, ok := sample.RequiredName(schema, name); ok {
			name = required
		}
	}
	var objects []*unstructured.Unstructured
	for _, fields := range bodies {
		object := &unstructured.Unstructured{Object: fields}
		object.SetName(name)
		if !slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool { return reflect.DeepEqual(o, object) }) {
			objects = append(objects, object)
		}
	}
	return objects
}

// schema returns nil for a resource that no readable CRD defines.
func (f *Finder) schema(ctx context.Context, resource kube.Resource) *sample.Schema {
	if kube.IsBuiltIn(resource.Group) {
		return nil
	}
	crd, err := kube.Get[apiextensionsv1.CustomResourceDefinition](ctx, f.View, kube.CRDs.All(), resource.Plural+"."+resource.Group)
	if err != nil {
		f.note(err)
		return nil
	}
	return SchemaOf(crd, resource.Version)
}

// SchemaOf returns the schema of one of a CRD's versions, or nil.
func SchemaOf(crd *apiextensionsv1.CustomResourceDefinition, version string) *sample.Schema {
	for _, defined := range crd.Spec.Versions {
		if defined.Name == version && defined.Schema != nil {
			return defined.Schema.OpenAPIV3Schema
		}
	}
	return nil
}

// Live returns a few stored objects of the resource: from the likeliest namespaces, and then from any.
func (f *Finder) Live(ctx context.Context, resource kube.Resource, namespaces, selector labels.Selector) []*unstructured.Unstructured {
	places := []string{metav1.NamespaceAll}
	if resource.Namespaced {
		places = append(f.namespaces(ctx, namespaces), metav1.NamespaceAll)
	}
	var samples []liveSample
	for _, namespace := range places {
		samples = append(samples, f.startSample(ctx, resource, namespace, selector))
	}
	var items []kube.Fields
	for _, sampled := range samples {
		more, err := sampled()
		items = append(items, more...)
		if err != nil {
			f.note(err)
		}
	}
	var objects []*unstructured.Unstructured
	for _, fields := range items {
		object := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(fields)}
		object.SetGroupVersionKind(resource.GVK())
		repeated := slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetUID() == object.GetUID() })
		if object.GetDeletionTimestamp() == nil && !repeated {
			objects = append(objects, object)
		}
	}
	return objects
}

// liveSample waits for a list's items, which are shared.
type liveSample func() ([]kube.Fields, error)

type sampleKey struct {
	resource            kube.Resource
	namespace, selector string
}

// startSample sends each list once, however many kinds of probe are made from it.
func (f *Finder) startSample(ctx context.Context, resource kube.Resource, namespace string, selector labels.Selector) liveSample {
	key := sampleKey{resource, namespace, selector.String()}
	if f.samples == nil {
		f.samples = map[sampleKey]liveSample{}
	}
	if f.samples[key] == nil {
		client := f.View.Client()
		f.samples[key] = kube.Ahead(func() ([]kube.Fields, error) { return kube.Sample(ctx, client, resource, namespace, selector) })
	}
	return f.samples[key]
}

// namespaces returns one or two that the selector admits. A dry run cannot be made in one that does not exist.
func (f *Finder) namespaces(ctx context.Context, selector labels.Selector) []string {
	matching, err := kube.List[corev1.Namespace](ctx, f.View, kube.Namespaces.All().Metadata(), selector)
	if err != nil {
		f.note(err)
		return []string{f.Namespace}
	}
	var names []string
	for _, namespace := range matching {
		if namespace.DeletionTimestamp == nil {
			names = append(names, namespace.Name)
		}
	}
	rank := func(name string) int {
		switch {
		case name == f.Namespace:
			return 0
		case strings.HasPrefix(name, "kube-"):
			return 2
		}
		return 1
	}
	slices.SortStableFunc(names, func(a, b string) int { return rank(a) - rank(b) })
	if len(names) == 0 {
		f.note(fmt.Errorf("%w %q", errNoNamespace, selector))
	}
	return names[:min(len(names), 2)]
}

// satisfy changes the object's labels so that the selector matches.
func satisfy(object *unstructured.Unstructured, selector labels.Selector) {
	requirements, _ := selector.Requirements()
	set := labels.Merge(object.GetLabels(), nil)
	for _, requirement := range requirements {
		switch {
		case requirement.Matches(set):
		case requirement.Operator() == selection.Exists:
			set[requirement.Key()] = "true"
		case requirement.Operator() == selection.DoesNotExist, requirement.Operator() == selection.NotIn:
			delete(set, requirement.Key())
		default:
			set[requirement.Key()] = requirement.Values().List()[0]
			if object.GetKind() == kube.Namespaces.Kind && requirement.Key() == corev1.LabelMetadataName {
				object.SetName(set[requirement.Key()])
			}
		}
	}
	if len(set) > 0 || len(object.GetLabels()) > 0 {
		object.SetLabels(set)
	}
}

// labelWithName adds the label that the apiserver gives every namespace before admission.
func labelWithName(namespace *unstructured.Unstructured) {
	namespace.SetLabels(labels.Merge(namespace.GetLabels(), labels.Set{corev1.LabelMetadataName: namespace.GetName()}))
}
