package localcluster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/process"
)

const controlSocket = "control"

// orphanCheck is how often a cluster looks whether its run directory is still there to stop it from.
const orphanCheck = 2 * time.Second

// serve runs a cluster until it is told to stop or ctx ends. It calls started
// once, when the socket answers or with why it never will. Freeing the lock is left to the caller.
func serve(ctx context.Context, config Config, alive *files.Lock, started func(*Cluster, error)) {
	cluster, err := newCluster(ctx, config, alive)
	if err != nil {
		started(nil, err)
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	listener, err := net.Listen("unix", filepath.Join(cluster.sockets, controlSocket))
	if err != nil {
		started(nil, errors.Join(err, cluster.shutDown()))
		return
	}
	cluster.StartAPIServers()
	server := &http.Server{Handler: cluster.routes(ctx, stop), ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	defer server.Close()
	started(cluster, nil)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(orphanCheck):
			if alive.IsGoneFrom(cluster.Dir.aliveLock()) {
				cluster.abandon()
				return
			}
		}
	}
	_ = cluster.shutDown() // Stop cleans again, and has someone to tell
}

func (c *Cluster) routes(serving context.Context, stop func()) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("POST /ping", handler(func(context.Context, struct{}) error { return serving.Err() }))
	routes.Handle("POST /controllers", handler(func(context.Context, struct{}) error { c.StartControllers(); return nil }))
	routes.Handle("POST /nodes", handler(c.SetNodes))
	c.routeBackends(routes)
	routes.Handle("POST /stop", handler(func(context.Context, struct{}) error { stop(); return nil }))
	routes.HandleFunc("POST /notices", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice the caller hang up
		flusher := http.NewResponseController(w)
		_ = flusher.Flush()
		for notice := range c.Notices(r.Context()) {
			if json.NewEncoder(w).Encode(notice) != nil || flusher.Flush() != nil {
				return
			}
		}
	})
	return routes
}

func handler[T any](act func(context.Context, T) error) http.Handler {
	return answerer(func(ctx context.Context, argument T) (struct{}, error) { return struct{}{}, act(ctx, argument) })
}

func answerer[T, Answer any](act func(context.Context, T) (Answer, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var argument T
		var answer Answer
		err := json.NewDecoder(r.Body).Decode(&argument)
		if err == nil {
			answer, err = act(r.Context(), argument)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(answer) // the caller has hung up
	})
}

// launch is what a detached cluster reads on its standard input.
type launch struct {
	Config
	// Tethered ends the cluster when that input closes, as it does when the command that started it dies.
	Tethered bool
}

// ServeDetached is the whole of the hidden command that a detached cluster runs in.
// It says on descriptor 3 how the start went, and is given the lock on 4. The process must exit when it returns, which frees the lock.
func ServeDetached(ctx context.Context) error {
	inherited = files.InheritLock(os.NewFile(4, "alive"), strconv.Itoa(os.Getpid()))
	syscall.CloseOnExec(3)
	keepDaemons, _, _ := strings.Cut(process.KeepDaemons, "=")
	_ = os.Unsetenv(keepDaemons) // it is about this process, and not about the backends
	debug.SetGCPercent(200)      // etcd's heap is small, and it is on the path of every request
	status := os.NewFile(3, "status")
	var request launch
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if request.Tethered {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	serve(ctx, request.Config, inherited, func(_ *Cluster, err error) {
		message := startedMessage
		if err != nil {
			message = err.Error()
		}
		_, _ = io.WriteString(status, message)
		status.Close()
	})
	return nil
}

// inherited keeps the lock's file from being collected, and so closed, before the process exits.
var inherited *files.Lock

const startedMessage = "started"
