// Command fakekops is the program behind hack/fake-kops.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/local/assets"
	"github.com/phasegate/phasegate/internal/testing/fakedocker"
	"github.com/phasegate/phasegate/internal/testing/fakekops"
)

func main() {
	err := run(os.Args[1:])
	if code, exited := process.ExitCode(err); exited {
		os.Exit(code)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "fake-kops:", err)
		os.Exit(1)
	}
}

func run(argv []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	programs, err := assets.Find(context.Background(), "", func(line string) { fmt.Fprintln(os.Stderr, line) })
	if err != nil {
		return err
	}
	relay := filepath.Join(filepath.Dir(self), "relay")
	cloud, err := fakekops.Start(relay, programs)
	if err != nil {
		return err
	}
	engine, err := fakedocker.Start(relay, programs)
	if err != nil {
		return errors.Join(err, cloud.Close())
	}
	env := cloud.Environ([]string{"PATH=" + os.Getenv("PATH") + string(os.PathListSeparator) + programs})
	err = runPassingSignals(argv, append(env, engine.Environ(env)...))
	if left := append(engine.Containers(), engine.BuiltImages()...); len(left) > 0 {
		fmt.Fprintf(os.Stderr, "fake-kops: the command left these in the container engine:\n%s\n", strings.Join(left, "\n"))
	}
	if left := cloud.Resources(); left != "" {
		fmt.Fprintf(os.Stderr, "fake-kops: the command left these in the cloud:\n%s\n", left)
	}
	return errors.Join(err, engine.Close(), cloud.Close())
}

// runPassingSignals outlasts an interrupted command, whose teardown needs the cloud.
func runPassingSignals(argv, env []string) error {
	// env finds the program on the new PATH.
	command := exec.Command("env", argv...)
	command.Env = append(os.Environ(), env...)
	command.Stdin = os.Stdin
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if err := command.Start(); err != nil {
		return err
	}
	go func() {
		for received := range signals {
			_ = command.Process.Signal(received) // it may have just exited
		}
	}()
	return command.Wait()
}
