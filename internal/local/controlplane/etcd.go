package controlplane

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/base/text"
)

// etcd listens only on sockets, one for each apiserver so that one can be made to lag alone.
type etcd struct {
	server  *embed.Etcd
	sockets []string
	stalls  stalls
	// interceptor is nil while nothing intercepts.
	interceptor atomic.Pointer[Interceptor]
	log         *os.File
}

func startEtcd(ctx context.Context, config Config) (*etcd, error) {
	log, err := files.Append(filepath.Join(config.Logs, "etcd.log"))
	if err != nil {
		return nil, err
	}
	e := &etcd{log: log}
	settings := embed.NewConfig()
	settings.Dir = filepath.Join(config.State, "etcd")
	settings.UnsafeNoFsync = true
	// A lone member would otherwise wait up to a second before it elects itself.
	settings.TickMs, settings.ElectionMs = 10, 50
	// The peer listener has no authentication, and there are no peers.
	settings.ListenPeerUrls = nil
	settings.ListenClientUrls = nil
	settings.EnableGRPCGateway = false
	for replica := range config.Replicas {
		e.sockets = append(e.sockets, filepath.Join(config.Sockets, fmt.Sprintf("etcd-%d", replica)))
		settings.ListenClientUrls = append(settings.ListenClientUrls, url.URL{Scheme: "unix", Path: e.sockets[replica]})
	}
	settings.AdvertiseClientUrls = settings.ListenClientUrls
	settings.GRPCAdditionalServerOptions = []grpc.ServerOption{
		grpc.ChainStreamInterceptor(e.stalls.stream, e.hideEvents), grpc.ChainUnaryInterceptor(e.stalls.unary, e.intercept),
	}
	logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.Lock(log), zap.WarnLevel))
	settings.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger)
	e.server, err = embedEtcd(settings)
	if err != nil {
		log.Close()
		return nil, fmt.Errorf("starting etcd: %w%s", err, text.Quote(process.LastLines(log.Name())))
	}
	select {
	case <-e.server.Server.ReadyNotify():
		return e, nil
	case err = <-e.server.Err():
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	e.close()
	return nil, fmt.Errorf("starting etcd: %w", err)
}

// embedEtcd returns the panic with which etcd meets a full disk. The cause is in its log.
func embedEtcd(settings *embed.Config) (server *embed.Etcd, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%v", value)
		}
	}()
	return embed.StartEtcd(settings)
}

// awaitFounding returns the revision of the kubernetes Service, which an apiserver makes when it is first ready.
func (e *etcd) awaitFounding(ctx context.Context) (revision int64, ok bool) {
	client := v3client.New(e.server.Server)
	defer client.Close()
	made := <-client.Watch(ctx, "/registry/services/specs/default/kubernetes", clientv3.WithRev(1))
	if len(made.Events) == 0 {
		return 0, false
	}
	return made.Events[0].Kv.CreateRevision, true
}

func (e *etcd) close() {
	e.server.Close()
	e.log.Close()
}
