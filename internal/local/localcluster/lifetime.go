package localcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/local/controlplane"
)

// ServeCommand is the hidden argument for which a program that detaches clusters must call ServeDetached.
const ServeCommand = "__serve"

// Hosting says which process a cluster lives in. Tethered and Detached need a program that answers ServeCommand.
type Hosting int

// The ways to host a cluster.
const (
	// InProcess ends with the caller.
	InProcess Hosting = iota
	// Tethered is a process of its own, which cleans up after itself if the caller is killed.
	Tethered
	// Detached outlives the caller.
	Detached
	// Intercepted is InProcess, with apiservers that allow an interceptor. InterceptedIn returns the cluster.
	Intercepted
)

// Start starts a cluster and its apiservers, in place of any dead one's remains.
func Start(ctx context.Context, config Config, hosting Hosting) error {
	if err := config.Dir.Check(); err != nil {
		return err
	}
	if err := errors.Join(config.Dir.clean(), os.RemoveAll(config.Dir.Logs())); err != nil {
		return err
	}
	// The lock comes before the process, so that if we are killed in between, Stop still finds it.
	alive, err := config.Dir.claim(ctx)
	if err != nil {
		return err
	}
	if hosting == Tethered || hosting == Detached {
		defer alive.File().Close()
		return startDetached(launch{Config: config, Tethered: hosting == Tethered}, alive)
	}
	if hosting == Intercepted {
		config.APIServerFlags = slices.Concat(controlplane.InterceptorFlags, config.APIServerFlags)
	}
	started := make(chan error, 1)
	go func() {
		defer alive.Unlock()
		defer intercepted.Delete(config.Dir)
		serve(context.WithoutCancel(ctx), config, alive, func(cluster *Cluster, err error) {
			if err == nil && hosting == Intercepted {
				intercepted.Store(config.Dir, cluster)
			}
			started <- err
		})
	}()
	return <-started
}

// intercepted has each running cluster of that hosting, by its Dir. A provider passes on only the directory.
var intercepted sync.Map

// InterceptedIn returns the cluster that runs in the directory with the hosting Intercepted, if one does.
func InterceptedIn(dir Dir) (*Cluster, bool) {
	found, _ := intercepted.Load(dir)
	cluster, ok := found.(*Cluster)
	return cluster, ok
}

// startDetached cannot be cancelled: the start takes a moment, and a teardown must find it finished.
func startDetached(request launch, alive *files.Lock) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	logPath := filepath.Join(request.Dir.Logs(), "cluster.log")
	log, err := files.Append(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	status, statusWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer status.Close()
	// It has a session and output of its own, because Prow waits for whoever holds the job's.
	host := exec.Command(self, ServeCommand)
	host.Dir = "/"
	host.Env = append(os.Environ(), process.KeepDaemons) // we may be running inside another phasegate's command
	host.Stdout = log
	host.Stderr = log
	host.ExtraFiles = []*os.File{statusWriter, alive.File()}
	host.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := host.StdinPipe()
	if err == nil {
		err = host.Start()
	}
	statusWriter.Close()
	if err != nil {
		return fmt.Errorf("starting the cluster's process: %w", err)
	}
	go host.Wait()                             //nolint:errcheck // this reaps it, and holds its input open until then
	_ = json.NewEncoder(input).Encode(request) // if it has died, its log says why
	switch message, _ := io.ReadAll(status); string(message) {
	case startedMessage:
		return nil
	case "":
		return fmt.Errorf("the cluster's process died:%s", text.Quote(process.LastLines(logPath)))
	default:
		return errors.New(string(message))
	}
}

// grace is ample for a cluster that is not stuck to start or stop.
const grace = 15 * time.Second

// IsAlive reports whether a cluster is running in the directory. It waits for one that is starting or stopping.
func (d Dir) IsAlive(ctx context.Context) (bool, error) {
	watch, err := files.WatchLock(d.aliveLock())
	if err != nil {
		return false, err
	}
	defer watch.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, grace, fmt.Errorf("the local cluster in %s does not answer; take it down first", d))
	defer cancel()
	answers := false
	ping := func() bool {
		answers = d.call(ctx, "/ping", struct{}{}) == nil
		return answers
	}
	if !watch.WaitFreeOr(ctx, ping) {
		return false, context.Cause(ctx)
	}
	return answers, nil
}

// HasNoProcess reports whether no cluster is starting, running or stopping in the directory. It does not wait.
func (d Dir) HasNoProcess() bool {
	watch, err := files.WatchLock(d.aliveLock())
	if err != nil {
		return false
	}
	defer watch.Close()
	_, held := watch.Holder()
	return !held
}

// Stop ends the cluster, if one is running or starting, and removes all that it leaves but its logs.
func (d Dir) Stop(ctx context.Context) error {
	// The lock is opened before the cluster can remove it, and is free only once its process is gone.
	watch, err := files.WatchLock(d.aliveLock())
	if err != nil {
		return err
	}
	defer watch.Close()
	patience, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	ask := func() bool {
		return d.call(patience, "/stop", struct{}{}) == nil || signalHolder(watch, syscall.SIGTERM)
	}
	if !watch.WaitFreeOr(patience, ask) || !watch.WaitFree(patience) {
		ctx, cancel := context.WithTimeoutCause(ctx, grace, fmt.Errorf("it still ran %s after SIGKILL", grace))
		defer cancel()
		if !watch.WaitFreeOr(ctx, func() bool { return signalHolder(watch, syscall.SIGKILL) }) || !watch.WaitFree(ctx) {
			return fmt.Errorf("the local cluster in %s did not stop: %w", d, context.Cause(ctx))
		}
	}
	if !d.hasState() {
		return nil
	}
	return d.clean()
}

// signalHolder reports whether there was a process to signal. While the lock is held, the id in it is its holder's and nobody else's.
func signalHolder(watch *files.LockWatch, signal syscall.Signal) bool {
	holder, _ := watch.Holder()
	pid, _ := strconv.Atoi(holder)
	return pid > 0 && syscall.Kill(pid, signal) == nil
}
