package controlplane

import (
	"bytes"
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// InterceptorFlags are what an apiserver needs for an Interceptor to work.
var InterceptorFlags = []string{
	"--storage-media-type=application/json",
	// With no watch cache, an object whose events are hidden is still listed.
	"--watch-cache-sizes=customresourcedefinitions.apiextensions.k8s.io#0," +
		"rolebindings.rbac.authorization.k8s.io#0,clusterrolebindings.rbac.authorization.k8s.io#0," +
		"validatingadmissionpolicies.admissionregistration.k8s.io#0,validatingadmissionpolicybindings.admissionregistration.k8s.io#0",
	// After a compaction, an informer would list again and so find what is hidden from it.
	"--etcd-compaction-interval=0",
}

// Write is one change that an apiserver asks of etcd.
type Write struct {
	Key string
	// Before is nil for a creation, and After for a deletion.
	Before, After []byte
}

// Treatment is what becomes of a write.
type Treatment int

// The treatments.
const (
	// Committed says that the interceptor has called commit, and the writer gets etcd's answer.
	Committed Treatment = iota
	// Postponed tells the writer that it has worked, and stores nothing. So no worker of a controller is kept from other objects.
	Postponed
	// Refused gives the writer an error.
	Refused
)

// Interceptor stands between the apiservers and etcd.
type Interceptor interface {
	// Intercept is called ahead of each write. commit stores a value in place of After, and reports whether that worked.
	Intercept(write Write, commit func(after []byte) bool) Treatment
	// Hides reports whether watches are kept from hearing that the key has a new value.
	Hides(key string) bool
}

// SetInterceptor takes effect at once.
func (c *ControlPlane) SetInterceptor(interceptor Interceptor) {
	c.etcd.interceptor.Store(&interceptor)
}

// intercept knows the one form in which an apiserver writes: a put or a delete, if the key is still at some revision.
func (e *etcd) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (answer any, err error) {
	interceptor := e.interceptor.Load()
	txn, isTxn := request.(*pb.TxnRequest)
	if interceptor == nil || !isTxn || len(txn.Compare) != 1 || len(txn.Success) != 1 {
		return handler(ctx, request)
	}
	key := string(txn.Compare[0].Key)
	current, revision, err := e.get(ctx, key)
	if err != nil || current.GetModRevision() != txn.Compare[0].GetModRevision() {
		return handler(ctx, request)
	}
	put := txn.Success[0].GetRequestPut()
	treatment := (*interceptor).Intercept(Write{Key: key, Before: current.GetValue(), After: put.GetValue()}, func(after []byte) bool {
		if put != nil {
			put.Value = after
		}
		answer, err = handler(ctx, request)
		return err == nil && answer.(*pb.TxnResponse).Succeeded
	})
	switch {
	case treatment == Committed:
		return answer, err
	case treatment == Refused:
		return nil, status.Error(codes.Aborted, "phasegate is holding this write back")
	case current != nil:
		revision = current.ModRevision // so that the writer's next update does not conflict
	}
	return success(revision, put != nil), nil
}

func success(revision int64, ofPut bool) *pb.TxnResponse {
	header := &pb.ResponseHeader{Revision: revision}
	done := &pb.ResponseOp{Response: &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: &pb.DeleteRangeResponse{Header: header, Deleted: 1}}}
	if ofPut {
		done.Response = &pb.ResponseOp_ResponsePut{ResponsePut: &pb.PutResponse{Header: header}}
	}
	return &pb.TxnResponse{Header: header, Succeeded: true, Responses: []*pb.ResponseOp{done}}
}

func (e *etcd) hideEvents(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return handler(server, filteredStream{stream, e})
}

type filteredStream struct {
	grpc.ServerStream
	etcd *etcd
}

func (s filteredStream) SendMsg(message any) error {
	interceptor := s.etcd.interceptor.Load()
	response, isWatch := message.(*pb.WatchResponse)
	if interceptor == nil || !isWatch || len(response.Events) == 0 {
		return s.ServerStream.SendMsg(message)
	}
	response.Events = slices.DeleteFunc(slices.Clone(response.Events), func(event *mvccpb.Event) bool {
		return event.Type == clientv3.EventTypePut && (*interceptor).Hides(string(event.Kv.Key))
	})
	if len(response.Events) == 0 {
		return nil // an empty response would be taken for a progress report
	}
	return s.ServerStream.SendMsg(response)
}

// get returns nil for a key that has no value, and the revision of the whole store.
func (e *etcd) get(ctx context.Context, key string) (*mvccpb.KeyValue, int64, error) {
	found, err := e.server.Server.Range(ctx, &pb.RangeRequest{Key: []byte(key), Serializable: true})
	if err != nil || len(found.Kvs) == 0 {
		return nil, found.GetHeader().GetRevision(), err
	}
	return found.Kvs[0], found.Header.Revision, nil
}

// Stored returns a key's value, or nil if it has none or etcd has stopped.
func (c *ControlPlane) Stored(key string) []byte {
	found, _, _ := c.etcd.get(context.Background(), key)
	return found.GetValue()
}

// StoredUnder returns the values of the keys with a prefix, by key.
func (c *ControlPlane) StoredUnder(prefix string) map[string][]byte {
	found, _ := c.etcd.server.Server.Range(context.Background(), &pb.RangeRequest{
		Key: []byte(prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix)), Serializable: true,
	})
	values := map[string][]byte{}
	for _, one := range found.GetKvs() {
		values[string(one.Key)] = one.Value
	}
	return values
}

// Store makes a write behind the apiservers' backs, unless the key no longer has the value Before.
// Watches hear of it even if the value stays the same.
func (c *ControlPlane) Store(write Write) (stored bool) {
	ctx := context.Background()
	key := []byte(write.Key)
	current, _, err := c.etcd.get(ctx, write.Key)
	if err != nil || !bytes.Equal(current.GetValue(), write.Before) {
		return false
	}
	change := &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: write.After}}}
	if write.After == nil {
		change.Request = &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}}
	}
	unchanged := &pb.Compare{Key: key, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: current.GetModRevision()}}
	answer, err := c.etcd.server.Server.Txn(ctx, &pb.TxnRequest{Compare: []*pb.Compare{unchanged}, Success: []*pb.RequestOp{change}})
	return err == nil && answer.Succeeded
}
