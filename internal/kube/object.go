package kube

import (
	"fmt"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Object is a cached API object. It stays JSON until a check needs its
// fields, because a cluster's CRDs take many times more memory decoded.
type Object struct {
	Namespace, Name string
	ResourceVersion string
	Labels          labels.Set

	raw     []byte
	mu      sync.Mutex
	decoded map[reflect.Type]any
}

func newObject(raw []byte) (*Object, error) {
	var head struct {
		Metadata struct {
			Namespace       string     `json:"namespace"`
			Name            string     `json:"name"`
			ResourceVersion string     `json:"resourceVersion"`
			Labels          labels.Set `json:"labels"`
		} `json:"metadata"`
	}
	if err := skim(raw, &head); err != nil {
		return nil, fmt.Errorf("the apiserver sent a malformed object: %w", err)
	}
	meta := head.Metadata
	return &Object{Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion, Labels: meta.Labels, raw: raw}, nil
}

func (o *Object) key() string { return o.Namespace + "/" + o.Name }

// Fields is an object of a kind with no Go type. Items of a built-in list have no apiVersion or kind.
type Fields = map[string]any

// Decode decodes the object, and does not keep the result.
func Decode[T any](o *Object) (*T, error) {
	value := new(T)
	var err error
	if outline, ok := any(value).(*Outline); ok {
		err = skim(o.raw, outline)
	} else {
		err = utiljson.Unmarshal(o.raw, value)
	}
	if err != nil {
		return nil, fmt.Errorf("decoding %s: %w", o.Name, err)
	}
	return value, nil
}

// As decodes the object, once for each type. The result is shared: do not change it.
func As[T any](o *Object) (*T, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if known, ok := o.decoded[reflect.TypeFor[T]()].(*T); ok {
		return known, nil
	}
	value, err := Decode[T](o)
	if err != nil {
		return nil, err
	}
	if pod, ok := any(value).(*corev1.Pod); ok {
		pod.ManagedFields = nil // a third of a pod, which no check reads
	}
	if o.decoded == nil {
		o.decoded = map[reflect.Type]any{}
	}
	o.decoded[reflect.TypeFor[T]()] = value
	return value, nil
}
