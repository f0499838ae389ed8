package probe

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/sample"
)

// Reasons that no probe was found.
var (
	errNoResource  = errors.New("its rules cover no served resource that can be dry-run")
	errNoNamespace = errors.New("no namespace matches its namespaceSelector")
	errNoObject    = errors.New("no object was found or could be made that its rules, selectors and match conditions accept")
)

// mayPass tells an error that may pass from a fact about the webhook or our rights.
func mayPass(obstacle error) bool {
	for _, lasting := range []error{errNoResource, errNoNamespace, errNoObject} {
		if errors.Is(obstacle, lasting) {
			return false
		}
	}
	return kube.MayPass(obstacle)
}

// target is a kind of request that a webhook's rules cover.
type target struct {
	resource    kube.Resource
	subresource string
	operation   admission.Operation
}

var safestFirst = []target{
	{operation: admission.Create},
	{operation: admission.Update},
	{operation: admission.Update, subresource: "status"},
	{operation: admission.Update, subresource: scale},
	{operation: admission.Update, subresource: "ephemeralcontainers"},
	{operation: admission.Update, subresource: "resize"},
	{operation: admission.Create, subresource: eviction},
	{operation: admission.Delete},
}

// perOperation bounds the search for a rule that covers everything.
const perOperation = 6

// For yields dry runs that the apiserver should send to the hook, the safest first.
func (f *Finder) For(ctx context.Context, matcher Matcher, hook Hook) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		catalog, err := f.View.RecentCatalog(ctx)
		if err != nil {
			f.note(err)
			return
		}
		targets := f.targets(ctx, catalog, hook)
		if len(targets) == 0 {
			f.note(cmp.Or(f.unservedKind(ctx, catalog, hook), errNoResource))
		}
		for _, wanted := range targets {
			for request := range f.requests(ctx, wanted, hook) {
				if matcher.Matches(ctx, hook, request) == Yes && !yield(request) {
					return
				}
			}
		}
		f.note(errNoObject)
	}
}

func (f *Finder) targets(ctx context.Context, catalog kube.Catalog, hook Hook) []target {
	// A cluster can serve thousands of resources, and the apiserver's matching code is slow to rule each out.
	resources := slices.DeleteFunc(slices.Clone(catalog.Resources), func(served kube.Served) bool {
		return !slices.ContainsFunc(hook.GetRules(), func(rule admissionv1.RuleWithOperations) bool {
			return slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.APIGroups, served.Group)
		})
	})
	slices.SortStableFunc(resources, func(a, b kube.Served) int { return f.rank(a.Resource) - f.rank(b.Resource) })
	var targets []target
	for _, kind := range safestFirst {
		count := 0
		for _, served := range resources {
			kind.resource = served.Resource
			// Only kinds that can be listed are stored; creating a review or an eviction is an action.
			offered := slices.Contains(served.Verbs, "list") && slices.Contains(served.Verbs, "patch") &&
				(kind.subresource == "" || slices.Contains(served.Subresources, kind.subresource))
			if count < perOperation && offered && kind.coveredBy(hook) && f.honoursDryRun(ctx, served.Resource) {
				targets = append(targets, kind)
				count++
			}
		}
	}
	return targets
}

// unservedKind returns an error if the hook covers a kind that is defined, and that discovery has yet to list.
func (f *Finder) unservedKind(ctx context.Context, catalog kube.Catalog, hook Hook) error {
	if !slices.ContainsFunc(hook.GetRules(), func(rule admissionv1.RuleWithOperations) bool {
		return slices.ContainsFunc(rule.APIGroups, func(group string) bool { return group != "*" && !kube.IsBuiltIn(group) })
	}) {
		return nil
	}
	outlines, err := kube.List[kube.Outline](ctx, f.View, kube.CRDs.All(), nil)
	if kube.MayPass(err) {
		return err
	}
	for _, outline := range outlines {
		crd := outline.CRD()
		if apihelpers.IsCRDConditionFalse(crd, apiextensionsv1.NamesAccepted) {
			continue // it will never be served
		}
		for _, version := range crd.Spec.Versions {
			resource := kube.ResourceOf(crd, version.Name)
			covered := slices.ContainsFunc(safestFirst, func(kind target) bool {
				kind.resource = resource
				return kind.coveredBy(hook)
			})
			if version.Served && covered && !catalog.Has(resource) {
				return &kube.UnknownKindError{Kind: "kind " + resource.Kind + " yet"}
			}
		}
	}
	return nil
}

func (f *Finder) rank(resource kube.Resource) int {
	if !kube.IsBuiltIn(resource.Group) &&
		slices.ContainsFunc(f.Examples, func(o *unstructured.Unstructured) bool { return o.GroupVersionKind() == resource.GVK() }) {
		return -1
	}
	return sample.Rank(resource.GroupKind())
}

// honoursDryRun leaves out aggregated APIs, whose servers are free to ignore it.
func (f *Finder) honoursDryRun(ctx context.Context, resource kube.Resource) bool {
	return kube.IsBuiltIn(resource.Group) || f.schema(ctx, resource) != nil
}

func (t target) coveredBy(hook Hook) bool {
	placeholder := &unstructured.Unstructured{}
	if t.resource.Namespaced {
		placeholder.SetNamespace("any")
	}
	request := &Request{Resource: t.resource, Subresource: t.subresource, Operation: t.operation, Object: placeholder}
	exact, _ := matchRules(hook, Matcher{}.attributes(request))
	return exact
}

func (f *Finder) requests(ctx context.Context, wanted target, hook Hook) iter.Seq[*Request] {
	// The apiserver validates selectors before it stores them.
	namespaces, _ := hook.GetParsedNamespaceSelector()
	objects, _ := hook.GetParsedObjectSelector()
	if wanted.subresource == eviction {
		return f.evictions(ctx, namespaces, objects)
	}
	if wanted.operation == admission.Create {
		return f.Creates(ctx, wanted.resource, namespaces, objects)
	}
	return func(yield func(*Request) bool) {
		for _, object := range f.Live(ctx, wanted.resource, namespaces, objects) {
			if wanted.resource == kube.Secrets {
				delete(object.Object, "data") // the request names the object, and a direct review must not carry it
				object.SetAnnotations(nil)
			}
			if wanted.subresource == scale {
				object = scaleOf(object)
			}
			if !yield(&Request{Resource: wanted.resource, Subresource: wanted.subresource, Operation: wanted.operation, Object: object}) {
				return
			}
		}
	}
}

// Placeholder is a request of the kind that the hook's first rule names, to
// ask its pods with when no real one can be made. It is never sent to an apiserver.
func Placeholder(hook Hook) *Request {
	rule := admissionv1.RuleWithOperations{}
	if rules := hook.GetRules(); len(rules) > 0 {
		rule = rules[0]
	}
	first := func(values []string, otherwise string) string {
		if len(values) == 0 || values[0] == "*" {
			return otherwise
		}
		return values[0]
	}
	resource := kube.Resource{
		Group: first(rule.APIGroups, ""), Version: first(rule.APIVersions, "v1"), Plural: first(rule.Resources, "configmaps"), Kind: "Probe",
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(resource.GVK())
	object.SetName(Name)
	return &Request{Resource: resource, Operation: admission.Create, Object: object}
}
