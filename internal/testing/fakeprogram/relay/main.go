// Command relay passes its command line to the fake program behind a socket.
package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/phasegate/phasegate/internal/testing/fakeprogram"
)

func main() {
	call := fakeprogram.Call{Args: os.Args[2:], Env: os.Environ()}
	call.Dir, _ = os.Getwd() // without one, a relative path fails by name
	// As with docker exec, input is read only when asked for: it may be a terminal.
	if slices.Contains(call.Args, "-i") {
		call.Stdin, _ = io.ReadAll(os.Stdin)
	}
	result, err := fakeprogram.Ask(os.Args[1], call)
	if err != nil {
		fmt.Fprintln(os.Stderr, "the fake does not answer:", err)
		os.Exit(1)
	}
	_, _ = os.Stdout.Write(result.Stdout)
	_, _ = os.Stderr.Write(result.Stderr)
	os.Exit(result.Code)
}
