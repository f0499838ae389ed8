package kube

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
)

// View is one observation's access to a session. It notes what was read, so
// that the observer can sleep until some of that changes, and whether anything
// was asked of the server directly, which no watch would wake it for.
type View struct {
	session   *Session
	wake      func()
	onPromise func()
	requests  atomic.Int64
	began     time.Time
	// confirming says that the check has held, and is looked at again only before its gate opens.
	confirming bool

	mu       sync.Mutex
	stores   []*store      // What it has read, each of which may wake it.
	reads    []read        // What it has asked of them.
	alarms   []*time.Timer // From WakeAfter.
	probed   bool          // Something was asked of the server directly.
	covered  string        // The check that vouches for having read nothing but this view.
	activity string        // From Doing.
	causes   []string      // From Blame.
	knownAt  time.Time     // When it began, or when the latest thing that it has read arrived.
}

// View starts an observation. wake, which may be nil and must not block, is
// called when something that the view read has changed.
func (s *Session) View(wake func()) *View { return s.ViewSince(time.Now(), wake) }

// ViewSince is View for observations that count as beginning together, and so can share every answer asked for since.
func (s *Session) ViewSince(began time.Time, wake func()) *View {
	return &View{session: s, wake: wake, began: began, knownAt: began}
}

// Release stops the view's wake-ups.
func (v *View) Release() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, read := range v.stores {
		read.forget(v)
	}
	for _, alarm := range v.alarms {
		alarm.Stop()
	}
}

// NeedsPolling reports whether the observation could change with no wake-up.
func (v *View) NeedsPolling() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.probed
}

// Poll marks the observation as one that no watch covers.
func (v *View) Poll() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.probed = true
}

// Cover says that the named check rests on nothing but what it reads through the view.
func (v *View) Cover(check string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.covered = check
}

// Covers reports whether Cover was called for that check, and not just for one that it wraps.
func (v *View) Covers(check string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.covered == check && check != ""
}

// Watched reports whether the view read the cache at all.
func (v *View) Watched() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.stores) > 0
}

// Following reports whether the cache will show later changes.
func (v *View) Following() bool { return v.session.watching }

// WakeAfter asks for another look after a time, for verdicts that time alone changes.
func (v *View) WakeAfter(delay time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.wake != nil {
		v.alarms = append(v.alarms, time.AfterFunc(delay, v.wake))
	}
}

// Doing notes the slow step under way, to be reported if the deadline interrupts it.
func (v *View) Doing(activity string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.activity = activity
}

// Activity is the step last noted by Doing.
func (v *View) Activity() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.activity
}

// Blame notes a fault of some one object, in the words that other checks would use for it too, and returns it.
func (v *View) Blame(cause string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.causes = append(v.causes, cause)
	return cause
}

// CauseOf returns the first fault that was blamed and that the reason quotes, if any.
func (v *View) CauseOf(reason string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, cause := range v.causes {
		if cause != "" && strings.Contains(reason, cause) {
			return cause
		}
	}
	return ""
}

// Aside returns a view of the same cache that is never woken, for reads that only explain a verdict.
func (v *View) Aside() *View { return v.session.View(nil) }

// Client returns the client for direct requests.
func (v *View) Client() *Client {
	v.Poll()
	return v.session.client
}

// Config returns the settings for a client of the caller's own.
func (v *View) Config() *rest.Config {
	v.Poll()
	return rest.CopyConfig(v.session.config)
}

func (v *View) store(query Query) *store {
	if wider := v.session.widerStore(query); wider != nil {
		return wider
	}
	return Local(v, query, func(ctx context.Context) *store {
		created := newStore(query)
		v.session.stores = append(v.session.stores, created) // Local holds the lock
		if v.session.watching {
			go created.follow(ctx, v.session.client)
		} else {
			go created.list(ctx, v.session.client) //nolint:errcheck // the store keeps the error for its readers
		}
		return created
	})
}

// Preload starts loading queries that will be read later, so that they load side by side.
func (v *View) Preload(queries ...Query) {
	for _, query := range queries {
		v.store(query)
	}
}

func (v *View) read(ctx context.Context, query Query, wanted interest) ([]*Object, error) {
	source := v.store(query)
	select {
	case <-source.loaded:
	default:
		v.Doing("a list of " + query.Resource.Plural)
		select {
		case <-source.loaded:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	v.mu.Lock()
	v.stores = append(v.stores, source)
	if v.session.client.explored.Load() {
		v.reads = append(v.reads, read{query, wanted})
	}
	v.mu.Unlock()
	found, changedAt, err := source.read(v, wanted)
	v.learn(changedAt)
	return found, err
}

func (v *View) learn(at time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if at.After(v.knownAt) {
		v.knownAt = at
	}
}

// newest is the time after which a request must have been sent, for its answer to be as good as one of the view's own.
func (v *View) newest() time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.knownAt
}

// Object returns one cached object, or a NotFound error.
func (v *View) Object(ctx context.Context, query Query, name string) (*Object, error) {
	found, err := v.read(ctx, query, interest{key: query.Namespace + "/" + name})
	switch {
	case LacksRight(err):
		return v.fetch(ctx, query, name) // the right to get one object is enough, if slower
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, apierrors.NewNotFound(query.Resource.GVR().GroupResource(), name)
	}
	return found[0], nil
}

// Has reports whether the cache has an object. Unlike Object, it needs the right to list.
func (v *View) Has(ctx context.Context, query Query, name string) (bool, error) {
	found, err := v.read(ctx, query, interest{key: query.Namespace + "/" + name})
	return len(found) > 0, err
}

func (v *View) fetch(ctx context.Context, query Query, name string) (*Object, error) {
	request := Request{Path: query.Resource.Path(query.Namespace, name)}
	if query.MetadataOnly {
		request.Accept = AcceptMetadata
	}
	response, err := v.Client().Do(ctx, request)
	v.learn(time.Now())
	if err != nil {
		return nil, err
	}
	return newObject(response.Body)
}

// Objects returns the cached objects that match, in order of namespace and name. A nil selector matches all.
func (v *View) Objects(ctx context.Context, query Query, selector labels.Selector) ([]*Object, error) {
	if selector == nil {
		selector = labels.Everything()
	}
	found, err := v.read(ctx, query, interest{namespace: query.Namespace, selector: selector})
	slices.SortFunc(found, func(a, b *Object) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return found, err
}

// DeletedJob returns the last state of a Job that was deleted while the session watched, or nil.
func (v *View) DeletedJob(namespace, name string) *Object {
	jobs := v.store(Jobs.In(namespace))
	jobs.mu.Lock()
	defer jobs.mu.Unlock()
	return jobs.deleted[namespace+"/"+name]
}

// Get is View.Object, decoded. The result is shared: do not change it.
func Get[T any](ctx context.Context, view *View, query Query, name string) (*T, error) {
	object, err := view.Object(ctx, query, name)
	if err != nil {
		return nil, err
	}
	return As[T](object)
}

// List is View.Objects, decoded. The items are shared: do not change them.
func List[T any](ctx context.Context, view *View, query Query, selector labels.Selector) ([]*T, error) {
	objects, err := view.Objects(ctx, query, selector)
	if err != nil {
		return nil, err
	}
	items := make([]*T, len(objects))
	for i, object := range objects {
		items[i], err = As[T](object)
		if err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Sample lists a few objects of a resource, without caching or watching it.
func Sample(ctx context.Context, client *Client, resource Resource, namespace string, selector labels.Selector) ([]Fields, error) {
	list, err := Call[struct {
		Items []Fields `json:"items"`
	}](ctx, client, Request{Path: resource.Path(namespace), Query: url.Values{"limit": {"20"}, "labelSelector": {selector.String()}}})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// GetAnywhere is Get from the one cache of all namespaces, for a caller that has the right to it.
func GetAnywhere[T any](ctx context.Context, view *View, resource Resource, namespace, name string) (*T, error) {
	found, err := view.read(ctx, resource.All(), interest{key: resource.In(namespace).Namespace + "/" + name})
	if err != nil {
		return nil, err
	} else if len(found) == 0 {
		return nil, apierrors.NewNotFound(resource.GVR().GroupResource(), name)
	}
	return As[T](found[0])
}
