package kube

import (
	"context"
	"net"
	"sync"
)

// connectionSet lets a client drop its connections at once. A transport only
// closes idle ones, and a cancelled watch takes a moment to become idle.
type connectionSet struct {
	mu     sync.Mutex
	open   map[net.Conn]struct{}
	closed bool
}

type trackedConn struct {
	net.Conn
	set *connectionSet
}

func (c trackedConn) Close() error {
	c.set.mu.Lock()
	delete(c.set.open, c.Conn)
	c.set.mu.Unlock()
	return c.Conn.Close()
}

func (s *connectionSet) track(dial dialFunc) dialFunc {
	s.open = map[net.Conn]struct{}{}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed {
			conn.Close()
			return nil, net.ErrClosed
		}
		s.open[conn] = struct{}{}
		return trackedConn{conn, s}, nil
	}
}

func (s *connectionSet) closeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for conn := range s.open {
		conn.Close()
	}
}
