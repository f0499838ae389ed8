package localcluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/phasegate/phasegate/internal/files"
	"github.com/phasegate/phasegate/internal/process"
	"github.com/phasegate/phasegate/internal/simulation"
	"github.com/phasegate/phasegate/internal/text"
)

// ServeCommand is the hidden argument for which a program that detaches clusters must call ServeDetached.
const ServeCommand = "__serve"

// Hosting says which process a cluster lives in.
type Hosting int

// The ways to host a cluster.
const (
	// InProcess ends with the caller.
	InProcess Hosting = iota
	// Tethered is a process of its own, which cleans up after itself if the caller is killed.
	Tethered
	// Detached outlives the caller.
	Detached
)

// DefaultHosting is set by our commands, which alone have ServeCommand.
var DefaultHosting = InProcess

// Start starts a cluster and its apiservers, in place of any dead one's remains.
func Start(ctx context.Context, config Config, hosting Hosting) error {
	if err := errors.Join(config.Dir.clean(), os.RemoveAll(config.Dir.Logs())); err != nil {
		return err
	}
	if hosting != InProcess {
		return startDetached(launch{Config: config, Tethered: hosting == Tethered})
	}
	started := make(chan error, 1)
	go func() {
		if cluster := serve(context.WithoutCancel(ctx), config, "", func(err error) { started <- err }); cluster != nil {
			cluster.alive.Unlock()
		}
	}()
	return <-started
}

// startDetached cannot be cancelled: the start takes a moment, and a teardown must find it finished.
func startDetached(request launch) error {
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
	host.Dir, host.Stdout, host.Stderr, host.ExtraFiles = "/", log, log, []*os.File{statusWriter}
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

func (d Dir) open(ctx context.Context, path string, argument any) (io.ReadCloser, error) {
	sockets, err := d.sockets()
	if err != nil {
		return nil, fmt.Errorf("no local cluster is running in %s", d)
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", filepath.Join(sockets, controlSocket))
	}}}
	body, err := json.Marshal(argument)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://cluster"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("the local cluster in %s does not answer: %w", d, errors.Unwrap(err))
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		message, _ := io.ReadAll(response.Body)
		return nil, errors.New(strings.TrimSpace(string(message)))
	}
	return response.Body, nil
}

func (d Dir) call(ctx context.Context, path string, argument any) error {
	body, err := d.open(ctx, path, argument)
	if err != nil {
		return err
	}
	return body.Close()
}

// StartControllers asks the running cluster for Cluster.StartControllers.
func (d Dir) StartControllers(ctx context.Context) error {
	return d.call(ctx, "/controllers", struct{}{})
}

// SetNodes asks the running cluster for Cluster.SetNodes.
func (d Dir) SetNodes(ctx context.Context, group simulation.NodeGroup) error {
	return d.call(ctx, "/nodes", group)
}

// SetBackends declares the running cluster's backends.
func (d Dir) SetBackends(ctx context.Context, backends []simulation.Backend) error {
	return d.call(ctx, "/backends", backends)
}

// Follow passes on the cluster's warnings. It returns the death of any part of it, or nil when ctx ends.
func (d Dir) Follow(ctx context.Context, warn func(string)) error {
	body, err := d.open(ctx, "/notices", struct{}{})
	if err == nil {
		defer body.Close()
	}
	for notices := json.NewDecoder(body); err == nil; {
		var notice Notice
		if err = notices.Decode(&notice); notice.Fatal {
			return errors.New(notice.Message)
		} else if err == nil {
			warn(notice.Message)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("the local cluster's own process died%s", text.Quote(process.LastLines(filepath.Join(d.Logs(), "cluster.log"))))
}

// stopGrace is ample for a cluster that is not stuck.
const stopGrace = 15 * time.Second

// Stop ends the cluster, if one is running, and removes all that it leaves but its logs.
func (d Dir) Stop(ctx context.Context) error {
	// The lock is opened before the cluster can remove it, and is free only once its process is gone.
	watch, err := files.WatchLock(d.aliveLock())
	if err != nil {
		return err
	}
	defer watch.Close()
	if holder, held := watch.Holder(); held {
		patience, cancel := context.WithTimeout(ctx, stopGrace)
		defer cancel()
		// While the lock is held, the process id written in it is its holder's and nobody else's.
		pid, _ := strconv.Atoi(holder)
		if d.call(patience, "/stop", struct{}{}) != nil && pid > 0 && patience.Err() == nil {
			signalHolder(watch, pid, syscall.SIGTERM)
		}
		if !watch.WaitFree(patience) && pid > 0 {
			signalHolder(watch, pid, syscall.SIGKILL)
		}
		if !watch.WaitFree(ctx) {
			return fmt.Errorf("the local cluster in %s did not stop: %w", d, context.Cause(ctx))
		}
	}
	return d.clean()
}

func signalHolder(watch *files.LockWatch, pid int, signal syscall.Signal) {
	if _, held := watch.Holder(); held {
		_ = syscall.Kill(pid, signal) // it may have just gone
	}
}
