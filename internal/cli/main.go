// Package cli is what our three programs share: hidden commands, signals, exit codes and the flags of a job.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/console"
	_ "github.com/phasegate/phasegate/internal/base/headroom" // for a faster start
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cli/providers"
	"github.com/phasegate/phasegate/internal/cli/suite"
	"github.com/phasegate/phasegate/internal/local/localcluster"
)

// Main runs a program, or the hidden command that it was started for, and returns the exit code.
//
// The first signal ends ctx. Later ones are ignored, because Prow sends two at once, and a teardown must finish.
func Main(program func(ctx context.Context, args []string) int) int {
	klog.SetLogger(logr.Discard())
	args := os.Args[1:]
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	// A pager may yet read the rest, but after a signal nobody waits for it.
	defer console.Stdout.Flush(ctx.Done())
	defer console.Stderr.Flush(ctx.Done())
	if len(args) == 1 && args[0] == suite.Program.Command {
		suite.Program.Serve()
	}
	if len(args) == 1 && args[0] == localcluster.ServeCommand {
		return Report(localcluster.ServeDetached(context.Background()))
	}
	if len(args) > 0 && providers.HiddenCommands[args[0]] != nil {
		return Report(providers.HiddenCommands[args[0]](context.Background(), args[1:]))
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	for _, one := range []os.Signal{syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(one) { // as under nohup
			signal.Notify(signals, one)
		}
	}
	// A reader that goes away must not kill us before the teardown either.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		if received, ok := (<-signals).(syscall.Signal); ok {
			cancel(Interrupted{received})
		}
	}()
	return program(ctx, args)
}

// Interrupted is the cause of a context that a signal ended.
type Interrupted struct{ Signal syscall.Signal }

func (i Interrupted) Error() string { return "stopped by a signal (" + i.Signal.String() + ")" }

// The exit codes, besides 0 and 128 plus a signal's number.
const (
	ExitNotReady = 1
	ExitUsage    = 2
	ExitBroken   = 3
	ExitDenied   = 4
)

// ExitError gives an error an exit code.
type ExitError struct {
	Code int
	// Err is nil when all has been said.
	Err error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprint("exit status ", e.Code)
	}
	return e.Err.Error()
}

func (e *ExitError) Unwrap() error { return e.Err }

// Usage marks an error, if it is one, as a fault in the command line or an input file.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return &ExitError{Code: ExitUsage, Err: err}
}

// ExitCode is the code for how a command ended.
func ExitCode(ctx context.Context, err error) int {
	interrupted, signalled := errors.AsType[Interrupted](context.Cause(ctx))
	coded, hasCode := errors.AsType[*ExitError](err)
	shut, isGate := errors.AsType[*gate.Error](err)
	_, isBackend := errors.AsType[localcluster.BackendError](err)
	switch {
	case signalled:
		return 128 + int(interrupted.Signal)
	case err == nil:
		return 0
	case hasCode:
		return coded.Code
	case isBackend, isGate && shut.Broken():
		return ExitBroken
	case isGate && shut.Denied():
		return ExitDenied
	}
	return ExitNotReady
}

// Report prints an error, if there is one to print, and returns 1 for any.
func Report(err error) int {
	if err == nil {
		return 0
	}
	if coded, ok := errors.AsType[*ExitError](err); !ok || coded.Err != nil {
		fmt.Fprintln(console.Stderr, text.Lines("error: "+err.Error()))
	}
	return 1
}

// WithTerminal shows the work's events, and has cleared the live line by the time that it returns.
func WithTerminal(work func(report.Sink) error) error {
	terminal := report.NewTerminal(console.Stdout, console.Stderr)
	defer terminal.Close()
	return work(terminal.Emit)
}

// UntilDone keeps work that cannot be cancelled, such as reading a pipe that never ends, from outlasting a deadline or a signal.
func UntilDone[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result, nothing T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return nothing, fmt.Errorf("reading the input: %w", context.Cause(ctx))
	}
}
