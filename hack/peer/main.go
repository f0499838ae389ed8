// Command peer makes programs of the libraries that the benchmarks compare
// phasegate with, so that every contender is a process from start to exit.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

const usage = `usage: peer kstatus|e2e-framework|envtest-crds FILE
       peer envtest|envtest-health
       peer peak-memory COMMAND [ARGUMENTS]`

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "envtest":
		return runEnvtest()
	case len(args) == 1 && args[0] == "envtest-health":
		return awaitHealth(ctx)
	case len(args) > 1 && args[0] == "peak-memory":
		return peakMemory(args[1:])
	case len(args) == 2 && waits[args[0]] != nil:
		installed, err := readInstalled(args[1])
		if err != nil {
			return err
		}
		return waits[args[0]](ctx, installed)
	}
	return errors.New(usage)
}

// peakMemory prints a command's peak resident KiB. Linux starts that count at
// the parent's own size, so a benchmark that hosts a cluster cannot take it itself.
func peakMemory(argv []string) error {
	command := exec.Command(argv[0], argv[1:]...)
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	if err := command.Run(); err != nil {
		return err
	}
	if usage, ok := command.ProcessState.SysUsage().(*syscall.Rusage); ok {
		fmt.Print(usage.Maxrss)
	}
	return nil
}
