// Package fakedocker is a docker program for tests of kind's library. Its containers are
// records with a few files, and kubeadm in them starts a real local control plane.
package fakedocker

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/fakebuild"
	"github.com/phasegate/phasegate/internal/testing/fakeprogram"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// Fault is something wrong with the engine or in a node.
type Fault string

// The faults.
const (
	NoDaemon Fault = "no-daemon"
	// SlowRun holds docker run before the container exists.
	SlowRun Fault = "slow-run"
	// ControlPlaneRunFails fails a control plane's docker run, without waiting for SlowRun.
	ControlPlaneRunFails Fault = "control-plane-run-fails"
	// RemoveStopsShort makes docker rm fail on all but the first control plane.
	RemoveStopsShort Fault = "remove-stops-short"
	InitFails        Fault = "init-fails"
	ApplyFails       Fault = "apply-fails"
	// JoinFails fails a worker's join once it has registered its node.
	JoinFails Fault = "join-fails"
	// SlowCommit holds the last step of a node image's build.
	SlowCommit Fault = "slow-commit"
	// NeverReady keeps nodes from becoming ready.
	NeverReady Fault = "never-ready"
	// LastReplicaDies kills the last apiserver as soon as it has joined. The load balancer passes it by.
	LastReplicaDies Fault = "last-replica-dies"
)

// Engine is the program and all that is behind it.
type Engine struct {
	fakeprogram.Faults[Fault]
	program  *fakeprogram.Server
	programs string

	mu         sync.Mutex
	containers map[string]*container
	clusters   map[string]*cluster
	images     map[string]image
	hasNetwork bool
}

// Start needs the relay program and the folder of the Kubernetes programs.
func Start(relay, programs string) (_ *Engine, err error) {
	e := &Engine{programs: programs, containers: map[string]*container{}, clusters: map[string]*cluster{}, images: map[string]image{}}
	e.program, err = fakeprogram.Serve("docker", relay, e.answer)
	return e, err
}

// Close removes every container.
func (e *Engine) Close() error {
	e.program.Stop()
	return errors.Join(e.removeContainers(e.Containers()), os.RemoveAll(e.program.Dir))
}

// Environ puts docker at the head of the PATH in env.
func (e *Engine) Environ(env []string) []string {
	return []string{e.program.PathVariable(env), "KIND_EXPERIMENTAL_PROVIDER=docker"}
}

// In gives a shell a docker and a make that last as long as the test, and a home folder of its own.
func In(t testing.TB, shell *testkit.Shell) *Engine {
	t.Helper()
	e, err := Start(testkit.Build(t, fakeprogram.Relay), testkit.Programs(t))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, e.Close()) })
	gopath, err := fakebuild.Install(e.program.Dir)
	testkit.Must(t, err)
	shell.Env = append(shell.Env, e.Environ(shell.Env)...)
	shell.Env = append(shell.Env, "HOME="+shell.Dir, "GOPATH="+gopath)
	return e
}

// Containers are their names, in order.
func (e *Engine) Containers() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Sorted(maps.Keys(e.containers))
}

// Calls are the command lines so far, one a line.
func (e *Engine) Calls() string { return strings.Join(e.program.Calls(), "\n") }

func (e *Engine) answer(ctx context.Context, call fakeprogram.Call) fakeprogram.Result {
	output, err := e.docker(ctx, call)
	if err != nil {
		return fakeprogram.Result{Stdout: []byte(output), Stderr: []byte(err.Error() + "\n"), Code: 1}
	}
	return fakeprogram.Result{Stdout: []byte(output)}
}
