package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Served is a resource as discovery describes it.
type Served struct {
	Resource
	ShortNames []string
	Verbs      []string
	HasStatus  bool
	// Subresources includes status.
	Subresources []string
}

// IsCalled reports whether kubectl would take the word for this resource:
// its kind, plural or short name, alone or before .GROUP or .VERSION.GROUP.
func (s Served) IsCalled(word string) bool {
	name, qualifier, _ := strings.Cut(strings.ToLower(word), ".")
	if qualifier != "" && qualifier != s.Group && qualifier != s.Version+"."+s.Group {
		return false
	}
	return name == s.Plural || name == strings.ToLower(s.Kind) || slices.Contains(s.ShortNames, name)
}

// Catalog is what aggregated discovery lists, with each group's preferred version first.
type Catalog struct {
	Resources []Served
	// Stale are the group versions whose server does not answer.
	Stale []schema.GroupVersion
}

// Has reports whether the catalog lists the resource.
func (c Catalog) Has(resource Resource) bool {
	return slices.ContainsFunc(c.Resources, func(s Served) bool { return s.Resource == resource })
}

// v2beta1, which has the same fields, is all that Kubernetes 1.29 offers.
const acceptAggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
	"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"

// Groups returns what one apiserver lists under /apis. The answer is newer than the view, and than all that it has read.
func (v *View) Groups(ctx context.Context, client *Client) (Catalog, error) {
	return v.discover(ctx, client, "/apis", v.newest())
}

// Catalog returns everything that the cluster serves now.
func (v *View) Catalog(ctx context.Context) (Catalog, error) {
	v.Poll()
	return v.catalog(ctx, time.Now())
}

// RecentCatalog is Catalog as of any time since the view began, so that checks that start together share it.
func (v *View) RecentCatalog(ctx context.Context) (Catalog, error) {
	v.Poll()
	return v.catalog(ctx, v.began)
}

func (v *View) catalog(ctx context.Context, since time.Time) (Catalog, error) {
	awaitGroups := Ahead(func() (Catalog, error) { return v.discover(ctx, v.session.client, "/apis", since) })
	core, err := v.discover(ctx, v.session.client, "/api", since)
	if err != nil {
		return Catalog{}, err
	}
	groups, err := awaitGroups()
	return Catalog{Resources: slices.Concat(core.Resources, groups.Resources), Stale: groups.Stale}, err
}

func (v *View) discover(ctx context.Context, client *Client, path string, since time.Time) (Catalog, error) {
	type key struct {
		client *Client
		path   string
	}
	v.Doing("discovery")
	return shared(ctx, v, key{client, path}, since, func(ctx context.Context) (Catalog, error) {
		list, err := Call[apidiscoveryv2.APIGroupDiscoveryList](ctx, client, Request{Path: path, Accept: acceptAggregated})
		if err != nil {
			return Catalog{}, err
		}
		return catalogOf(list), nil
	})
}

func catalogOf(list *apidiscoveryv2.APIGroupDiscoveryList) Catalog {
	var catalog Catalog
	for _, group := range list.Items {
		for _, version := range group.Versions {
			if version.Freshness == apidiscoveryv2.DiscoveryFreshnessStale {
				catalog.Stale = append(catalog.Stale, schema.GroupVersion{Group: group.Name, Version: version.Version})
				continue
			}
			for _, listed := range version.Resources {
				if listed.ResponseKind == nil {
					continue
				}
				var subresources []string
				for _, subresource := range listed.Subresources {
					subresources = append(subresources, subresource.Subresource)
				}
				catalog.Resources = append(catalog.Resources, Served{
					Resource: Resource{
						group.Name, version.Version, listed.Resource, listed.ResponseKind.Kind, listed.Scope == apidiscoveryv2.ScopeNamespace,
					},
					ShortNames: listed.ShortNames, Verbs: listed.Verbs, Subresources: subresources,
					HasStatus: slices.Contains(subresources, "status"),
				})
			}
		}
	}
	return catalog
}

// GroupVersion returns what one apiserver lists for a group version, as older clients ask for it. It is as new as that of Groups.
func (v *View) GroupVersion(ctx context.Context, client *Client, version schema.GroupVersion) (*metav1.APIResourceList, error) {
	type key struct {
		client  *Client
		version schema.GroupVersion
	}
	return shared(ctx, v, key{client, version}, v.newest(), func(ctx context.Context) (*metav1.APIResourceList, error) {
		return Call[metav1.APIResourceList](ctx, client, Request{Path: GroupVersionPath(version)})
	})
}

// ForKind finds the resource of a manifest's apiVersion and kind.
func (v *View) ForKind(ctx context.Context, kind schema.GroupVersionKind) (Served, error) {
	if resource, ok := WellKnown(kind); ok {
		return Describe(resource), nil
	}
	description := fmt.Sprintf("kind %s in %s", kind.Kind, kind.GroupVersion())
	return v.find(ctx, description, kind.Group, func(s Served) bool { return s.GVK() == kind })
}

// ForWord finds the resource that kubectl would for a word such as "deploy".
func (v *View) ForWord(ctx context.Context, word string) (Served, error) {
	for resource := range wellKnown {
		if served := Describe(resource); served.IsCalled(word) {
			return served, nil
		}
	}
	return v.find(ctx, fmt.Sprintf("a resource called %q", word), anyGroup, func(s Served) bool { return s.IsCalled(word) })
}

const anyGroup = "*"

// find asks discovery again on a miss, because the kind may have just been installed.
func (v *View) find(ctx context.Context, description, group string, wanted func(Served) bool) (Served, error) {
	type key struct{}
	last := Local(v, key{}, func(context.Context) *atomic.Pointer[Catalog] { return &atomic.Pointer[Catalog]{} })
	if known := last.Load(); known != nil {
		if i := slices.IndexFunc(known.Resources, wanted); i >= 0 {
			return known.Resources[i], nil
		}
	}
	catalog, err := v.catalog(ctx, time.Now())
	if err != nil {
		v.Poll()
		return Served{}, err
	}
	last.Store(&catalog)
	if i := slices.IndexFunc(catalog.Resources, wanted); i >= 0 {
		return catalog.Resources[i], nil
	}
	v.Poll()
	unknown := &UnknownKindError{Kind: description}
	for _, stale := range catalog.Stale {
		if group == anyGroup || group == stale.Group {
			unknown.unanswered = stale.String()
		}
	}
	return Served{}, unknown
}
