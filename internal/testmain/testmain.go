// Package testmain runs e2e-framework features from an ordinary program, with
// no Go toolchain. testing.Main exits its process, so they run in a child, and the parent owns any teardown.
package testmain

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/process"
	"github.com/phasegate/phasegate/internal/text"
)

// Program is a set of tests that takes a request of type T.
type Program[T any] struct {
	// Command is the hidden argument for which our programs call Serve.
	Command string
	Test    func(ctx context.Context, t *testing.T, request T, events report.Sink)
	// Grace is how long the tests get to clean up when they are stopped.
	Grace time.Duration
}

// wireEvent carries an event's error as text.
type wireEvent struct {
	report.Event
	Err string
}

// Serve is the child. It does not return.
func (p Program[T]) Serve() {
	syscall.CloseOnExec(3)
	var mu sync.Mutex
	parent := json.NewEncoder(os.NewFile(3, "events"))
	events := func(event report.Event) {
		sent := wireEvent{Event: event}
		if event.Err != nil {
			sent.Err = event.Err.Error()
		}
		mu.Lock()
		defer mu.Unlock()
		_ = parent.Encode(sent) // with no parent, the watchdog is about to end us
	}
	os.Args = os.Args[:1]
	matchAll := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(matchAll, []testing.InternalTest{{Name: "phasegate", F: func(t *testing.T) {
		var request T
		if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
			t.Fatal(err)
		}
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		p.Test(ctx, t, request, events)
	}}}, nil, nil)
}

// Run runs the tests in a child, and returns the errors of the features that failed.
func (p Program[T]) Run(ctx context.Context, request T, events report.Sink) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	input, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	var failures []error
	var reading sync.WaitGroup
	reading.Go(func() {
		for decoder := json.NewDecoder(reader); ; {
			var received wireEvent
			if decoder.Decode(&received) != nil {
				return
			}
			if received.Err != "" {
				received.Event.Err = errors.New(received.Err)
			}
			if received.Kind == report.FeatureDone && received.Err != "" {
				failures = append(failures, fmt.Errorf("%s: %s", received.Name, received.Err))
			}
			events.Emit(received.Event)
		}
	})
	var output process.Tail
	err = process.Run(ctx, process.Spec{
		Argv: []string{self, p.Command}, Stdin: bytes.NewReader(input), Stdout: &output, Stderr: &output, ExtraFiles: []*os.File{writer}, Grace: p.Grace,
	})
	writer.Close()
	reading.Wait()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && len(failures) == 0:
		return fmt.Errorf("%w%s", err, text.Quote(output.String()))
	}
	return errors.Join(failures...)
}
