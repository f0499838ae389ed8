package kube

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Query selects what one list and watch hold. Checks with equal queries share them.
type Query struct {
	Resource Resource
	// Namespace is empty for all of them.
	Namespace     string
	FieldSelector string
	// MetadataOnly keeps the contents of Secrets and large objects on the server.
	MetadataOnly bool
}

// In queries a resource in a namespace, which a cluster-scoped resource ignores.
func (r Resource) In(namespace string) Query {
	if !r.Namespaced {
		namespace = ""
	}
	return Query{Resource: r, Namespace: namespace}
}

// All queries a resource in every namespace.
func (r Resource) All() Query { return Query{Resource: r} }

// Metadata narrows the query to the objects' metadata.
func (q Query) Metadata() Query {
	q.MetadataOnly = true
	return q
}

// interest is what a view read: one object by key, or else all that match a selector.
type interest struct {
	key string
	// namespace limits the selector, unless it is empty.
	namespace string
	selector  labels.Selector
}

func (i interest) covers(object *Object) bool {
	switch {
	case object == nil:
		return false
	case i.selector == nil:
		return i.key == object.key()
	case i.namespace != "" && i.namespace != object.Namespace:
		return false
	}
	return i.selector.Matches(object.Labels)
}

// store holds a query's objects and wakes the views that read what changed.
type store struct {
	query Query
	// loaded is closed once the first list has ended.
	loaded chan struct{}

	mu      sync.Mutex
	objects map[string]*Object
	// deleted keeps each Job's last state, since a Job may delete itself as it fails.
	deleted map[string]*Object
	// err is why objects cannot be trusted.
	err     error
	readers map[*View][]interest
	// heardAt is the latest time at which the apiserver vouched for objects, by a list or an event.
	heardAt time.Time
	// changedAt is when objects last changed.
	changedAt time.Time
	// interrupt ends the watch under way, for a new list. Each of awaitingList is closed after the next list.
	interrupt    context.CancelFunc
	awaitingList []chan struct{}
}

func newStore(query Query) *store {
	return &store{
		query: query, loaded: make(chan struct{}), deleted: map[string]*Object{}, readers: map[*View][]interest{}, interrupt: func() {},
	}
}

// widerStore returns the working cache of all namespaces, if there is one, for a query that has no cache of its own.
func (s *Session) widerStore(query Query) *store {
	everywhere := query
	everywhere.Namespace = metav1.NamespaceAll
	s.mu.Lock()
	_, hasOwn := s.values[query]
	wider, found := s.values[everywhere].(*store)
	s.mu.Unlock()
	if hasOwn || !found || !wider.isWorking() {
		return nil
	}
	return wider
}

func (s *store) isWorking() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects != nil && s.err == nil
}

// hear is called with the lock held.
func (s *store) hear(at time.Time) {
	if at.After(s.heardAt) {
		s.heardAt = at
	}
}

// read returns what the interest covers and subscribes the view in the same
// step, so that no change falls between the two.
func (s *store) read(view *View, wanted interest) (found []*Object, changedAt time.Time, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if view.wake != nil {
		s.readers[view] = append(s.readers[view], wanted)
	}
	if s.err != nil {
		return nil, s.changedAt, s.err
	}
	if wanted.selector == nil {
		if object, ok := s.objects[wanted.key]; ok {
			found = append(found, object)
		}
		return found, s.changedAt, nil
	}
	for _, object := range s.objects {
		if wanted.covers(object) {
			found = append(found, object)
		}
	}
	return found, s.changedAt, nil
}

func (s *store) forget(view *View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.readers, view)
}

// replace installs the result of a list, or the reason that the store cannot be trusted.
func (s *store) replace(objects map[string]*Object, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unchanged := sameError(s.err, err) && sameVersions(s.objects, objects)
	s.changedAt = time.Now()
	s.objects = objects
	s.err = err
	select {
	case <-s.loaded:
	default:
		close(s.loaded)
	}
	if unchanged {
		return
	}
	for view := range s.readers {
		view.wake()
	}
	clear(s.readers)
}

func sameError(a, b error) bool {
	return (a == nil) == (b == nil) && (a == nil || a.Error() == b.Error())
}

func sameVersions(a, b map[string]*Object) bool {
	for key, object := range a {
		if other, ok := b[key]; !ok || other.ResourceVersion != object.ResourceVersion {
			return false
		}
	}
	return len(a) == len(b)
}

func (s *store) update(object *Object, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changedAt = time.Now()
	s.hear(s.changedAt)
	previous := s.objects[object.key()]
	s.objects[object.key()] = object
	if gone {
		delete(s.objects, object.key())
		if s.query.Resource == Jobs {
			s.deleted[object.key()] = object
		}
	}
	for view, interests := range s.readers {
		for _, wanted := range interests {
			if wanted.covers(object) || wanted.covers(previous) {
				view.wake()
				delete(s.readers, view)
				break
			}
		}
	}
}
