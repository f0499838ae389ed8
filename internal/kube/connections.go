package kube

import (
	"context"
	"net"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/connrotation"
)

// connectionSet lets a client drop its connections at once. A transport only
// closes idle ones, and a cancelled watch takes a moment to become idle.
type connectionSet struct {
	dialer *connrotation.Dialer
	closed atomic.Bool
}

func newConnectionSet(dial dialFunc) *connectionSet {
	return &connectionSet{dialer: connrotation.NewDialer(connrotation.DialFunc(dial))}
}

// dial refuses once the set is closed, since a transport finishes its dials in the background.
func (s *connectionSet) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := s.dialer.DialContext(ctx, network, address)
	if err == nil && s.closed.Load() {
		conn.Close()
		return nil, net.ErrClosed
	}
	return conn, err
}

func (s *connectionSet) closeAll() {
	s.closed.Store(true)
	s.dialer.CloseAll()
}

// firstConnection has a client's first requests share one HTTP/2 connection. A transport would dial one for each.
type firstConnection struct {
	once   sync.Once
	dialed chan struct{}
}

// await lets the first caller through, and the others once it is connected or has called done.
func (f *firstConnection) await(ctx context.Context) (_ context.Context, done func()) {
	// patience keeps one dial that hangs from holding up the rest.
	const patience = time.Second
	isFirst := false
	f.once.Do(func() {
		isFirst = true
		f.dialed = make(chan struct{})
	})
	if !isFirst {
		select {
		case <-f.dialed:
		case <-ctx.Done():
		}
		return ctx, func() {}
	}
	done = sync.OnceFunc(func() { close(f.dialed) })
	time.AfterFunc(patience, done)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { done() }}), done
}
