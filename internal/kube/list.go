package kube

import (
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// listObjects sends no resourceVersion, so it sees every write made before it.
func listObjects(ctx context.Context, client *Client, query Query) (objects map[string]*Object, resourceVersion string, err error) {
	objects = map[string]*Object{}
	request := query.request("PartialObjectMetadataList")
	request.Query.Set("limit", "500")
	for {
		page, err := listPage(ctx, client, request)
		if err != nil {
			return nil, "", err
		}
		for _, item := range page.Items {
			object, err := newObject(item)
			if err != nil {
				return nil, "", err
			}
			objects[object.key()] = object
		}
		if page.Metadata.Continue == "" {
			return objects, page.Metadata.ResourceVersion, nil
		}
		request.Query.Set("continue", page.Metadata.Continue)
	}
}

type page struct {
	Metadata metav1.ListMeta  `json:"metadata"`
	Items    []jsontext.Value `json:"items"`
}

func listPage(ctx context.Context, client *Client, request Request) (listed page, err error) {
	response, err := client.Do(ctx, request)
	if err != nil {
		return page{}, err
	}
	if err := skim(response.Body, &listed); err != nil {
		return page{}, unexpectedAnswer(request, err)
	}
	return listed, nil
}

// Lists reports whether a fresh list has an object of that name.
func Lists(ctx context.Context, client *Client, query Query, name string) (bool, error) {
	objects, _, err := listObjects(ctx, client, query)
	return objects[query.Namespace+"/"+name] != nil, err
}

// Oldest returns the object that was written longest ago, or nil if there is none.
func Oldest(ctx context.Context, client *Client, query Query) (*Object, error) {
	objects, _, err := listObjects(ctx, client, query.Metadata())
	if len(objects) == 0 {
		return nil, err
	}
	return slices.MinFunc(slices.Collect(maps.Values(objects)), func(a, b *Object) int {
		order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion) // a CRD's are always numbers
		return order
	}), nil
}

// IsOlder compares two resourceVersions of one resource. It is false if either is not a number.
func IsOlder(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}
