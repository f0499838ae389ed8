package controlplane

import (
	"context"
	"slices"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
)

// Prefixes of the etcd keys that are worth stalling.
const (
	CRDKeys               = "/registry/apiextensions.k8s.io/customresourcedefinitions"
	ValidatingWebhookKeys = "/registry/validatingwebhookconfigurations"
	RoleBindingKeys       = "/registry/rolebindings"
)

// Stall keeps etcd's replies about some keys from one apiserver, until it is released.
type Stall struct {
	// Caught is closed when the first reply has been kept back.
	Caught <-chan struct{}

	// socket is etcd's end of one apiserver's connections, by which that apiserver is told from the others.
	socket string
	// prefix is the start of the keys that are stalled. Empty means all.
	prefix string
	// reads stalls reads as well. False stalls only watches.
	reads bool
	// catch closes Caught. It can be repeated.
	catch func()
	// released is closed by release, which can be repeated.
	released chan struct{}
	release  func()
}

// Release lets the replies through. It can be repeated.
func (h *Stall) Release() { h.release() }

// StallWatches makes an apiserver lag: it can read the keys, and passes /readyz, but hears of no change to them.
func (c *ControlPlane) StallWatches(replica int, prefix string) *Stall {
	return c.etcd.stalls.add(&Stall{socket: c.etcd.sockets[replica], prefix: prefix})
}

// StallReads also keeps back reads of the keys, so that an apiserver that starts cannot finish starting.
func (c *ControlPlane) StallReads(replica int, prefix string) *Stall {
	return c.etcd.stalls.add(&Stall{socket: c.etcd.sockets[replica], prefix: prefix, reads: true})
}

type stalls struct {
	mu sync.Mutex
	// active is replaced and never changed, so that it can be walked without mu.
	active []*Stall
}

func (h *stalls) add(stall *Stall) *Stall {
	caught := make(chan struct{})
	stall.Caught = caught
	stall.catch = sync.OnceFunc(func() { close(caught) })
	stall.released = make(chan struct{})
	stall.release = sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.active = slices.DeleteFunc(slices.Clone(h.active), func(other *Stall) bool { return other == stall })
		close(stall.released)
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.active = append(slices.Clone(h.active), stall)
	return stall
}

func (h *stalls) wait(ctx context.Context, isRead bool, keys ...string) {
	h.mu.Lock()
	active := h.active
	h.mu.Unlock()
	for _, stall := range active {
		caller, _ := peer.FromContext(ctx)
		covers := slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, stall.prefix) })
		if covers && (stall.reads || !isRead) && caller != nil && caller.LocalAddr.String() == stall.socket {
			stall.catch()
			select {
			case <-stall.released:
			case <-ctx.Done():
			}
		}
	}
}

func (h *stalls) unary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if read, ok := request.(*pb.RangeRequest); ok {
		h.wait(ctx, true, string(read.Key))
	}
	return handler(ctx, request)
}

func (h *stalls) stream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return handler(server, &stalledStream{ServerStream: stream, stalls: h})
}

// stalledStream relies on an apiserver having a stream for each resource.
type stalledStream struct {
	grpc.ServerStream
	stalls *stalls

	mu sync.Mutex
	// keys are those that the apiserver has asked about on this stream.
	keys []string
	// isRead is set for a streamed read. False means a watch.
	isRead bool
}

func (s *stalledStream) RecvMsg(message any) error {
	err := s.ServerStream.RecvMsg(message)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch request := message.(type) {
	case *pb.WatchRequest:
		if key := string(request.GetCreateRequest().GetKey()); key != "" && !slices.Contains(s.keys, key) {
			s.keys = append(s.keys, key)
		}
	case *pb.RangeRequest:
		s.keys, s.isRead = []string{string(request.Key)}, true
	}
	return err
}

func (s *stalledStream) SendMsg(message any) error {
	s.mu.Lock()
	keys, isRead := s.keys, s.isRead
	s.mu.Unlock()
	s.stalls.wait(s.Context(), isRead, keys...)
	return s.ServerStream.SendMsg(message)
}
