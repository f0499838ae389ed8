package kind

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"sigs.k8s.io/kind/pkg/cluster"
	kindexec "sigs.k8s.io/kind/pkg/exec"

	"github.com/phasegate/phasegate/internal/base/abandon"
	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/base/text"
)

// engine is the program that runs containers.
type engine string

// engineVariable is kind's own, which its library does not read.
const engineVariable = "KIND_EXPERIMENTAL_PROVIDER"

const wayOut = "--provider=local needs no container engine"

// engineTimeout ends the wait for a daemon that takes a connection and never answers.
const engineTimeout = 30 * time.Second

// findEngine asks the daemon too. kind is content with a client, and fails much later.
func (p *Provider) findEngine(ctx context.Context) (engine, error) {
	candidates := []string{"docker", "nerdctl", "podman"}
	switch chosen := cmp.Or(p.state.Get().Engine, os.Getenv(engineVariable)); chosen {
	case "":
	case "docker", "podman", "nerdctl", "finch", "nerdctl.lima":
		candidates = []string{chosen}
	default:
		return "", fmt.Errorf("%s=%s names no engine that kind knows", engineVariable, chosen)
	}
	var silent error
	for _, name := range candidates {
		if _, err := exec.LookPath(name); err != nil {
			continue
		}
		asking, cancel := context.WithTimeoutCause(ctx, engineTimeout, fmt.Errorf("no answer in %s", engineTimeout))
		_, err := engine(name).output(asking, "ps", "--quiet")
		if cancel(); err == nil {
			return engine(name), nil
		}
		silent = errors.Join(silent, err)
	}
	if silent != nil {
		return "", fmt.Errorf("the container engine does not answer: %w\nstart it; or %s", silent, wayOut)
	}
	return "", fmt.Errorf("kind needs %s, and found none on PATH; %s", strings.Join(candidates, " or "), wayOut)
}

func (e engine) library(options ...cluster.ProviderOption) *cluster.Provider {
	switch e {
	case "docker":
		return cluster.NewProvider(append(options, cluster.ProviderWithDocker())...)
	case "podman":
		return cluster.NewProvider(append(options, cluster.ProviderWithPodman())...)
	}
	return cluster.NewProvider(append(options, cluster.ProviderWithNerdctl(string(e)))...)
}

func (e engine) output(ctx context.Context, args ...string) (string, error) {
	var stdout bytes.Buffer
	var stderr process.Tail
	// An engine with no daemon of its own, such as podman, leaves helpers running that its containers need.
	spec := process.Spec{Argv: append([]string{string(e)}, args...), Env: []string{process.KeepDaemons}, Stdout: &stdout, Stderr: &stderr}
	if err := process.Run(ctx, spec); err != nil {
		return "", fmt.Errorf("%s %s: %w%s", e, args[0], err, text.Quote(stderr.String()))
	}
	return strings.TrimSpace(stdout.String()), nil
}

// withOutput adds what a failed command said, which kind's errors hold but do not show.
func withOutput(err error) error {
	failed := kindexec.RunErrorForError(err)
	if failed == nil {
		return err
	}
	var tail process.Tail
	_, _ = tail.Write(failed.Output)
	return fmt.Errorf("%w%s", err, text.Quote(tail.String()))
}

// untilDone leaves a call that takes no context behind when ctx ends.
func untilDone(ctx context.Context, call func() error) error {
	_, err := abandon.WhenDone(ctx, func() (struct{}, error) { return struct{}{}, call() })
	return withOutput(err)
}

// callTimeout is for a call of kind's library that lists or removes containers.
const callTimeout = 5 * time.Minute

// answerOf leaves such a call behind when ctx ends, or if the engine does not answer it.
func answerOf[T any](ctx context.Context, call func() (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, fmt.Errorf("no answer from the container engine in %s", callTimeout))
	defer cancel()
	return abandon.WhenDone(ctx, call)
}
