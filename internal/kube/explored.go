package kube

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
)

// phasegate explore closes a window when a command watches what the window holds back. A gate's cache
// watches whole namespaces, which would close too many. So there, and only there, a gate says what it is waiting for.

// ExploreHeader is on each answer of explore's proxy. A client that has seen it puts it on its requests.
const ExploreHeader = "Phasegate-Explore"

// The values of ExploreHeader on a request.
const (
	// FromGate is any ordinary request of ours.
	FromGate = "gate"
	// GateAwaits is a watch that only names what a shut check has read. Nothing is sent on it.
	GateAwaits = "awaits"
)

func (c *Client) markIfExplored(request *http.Request, awaits bool) {
	if awaits {
		request.Header.Set(ExploreHeader, GateAwaits)
	} else if c.explored.Load() {
		request.Header.Set(ExploreHeader, FromGate)
	}
}

// SayAwaited tells explore that the view's check is shut. On any other cluster it does nothing.
func (v *View) SayAwaited() {
	if !v.session.watching || !v.session.client.explored.Load() {
		return
	}
	v.mu.Lock()
	reads := slices.Clone(v.reads)
	v.mu.Unlock()
	// A check that reads something in particular reads whole kinds only to explain itself.
	if slices.ContainsFunc(reads, read.isNarrow) {
		reads = slices.DeleteFunc(reads, func(r read) bool { return !r.isNarrow() })
	}
	for _, one := range reads {
		if one.query.FieldSelector == "" {
			v.keepOpen(one.asWatch())
		}
	}
}

// read is one use of the cache.
type read struct {
	query  Query
	wanted interest
}

func (r read) isNarrow() bool {
	return r.query.FieldSelector == "" && (r.wanted.selector == nil || !r.wanted.selector.Empty())
}

func (r read) asWatch() Request {
	watch := Request{Path: r.query.Resource.Path(r.query.Namespace), Query: url.Values{"watch": {"true"}}, awaits: true}
	if r.wanted.selector == nil {
		watch.Query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", path.Base(r.wanted.key)).String())
	} else {
		watch.Query.Set("labelSelector", r.wanted.selector.String())
	}
	return watch
}

// keepOpen opens a watch once in a session.
func (v *View) keepOpen(watch Request) {
	type key struct{ path, query string }
	Local(v, key{watch.Path, watch.Query.Encode()}, func(context.Context) *sync.Once { return &sync.Once{} }).Do(func() {
		go func() {
			if stream, _, err := v.session.client.open(v.session.ctx, watch); err == nil {
				_, _ = io.Copy(io.Discard, stream)
				stream.Close()
			}
		}()
	})
}
