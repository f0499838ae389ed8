// Package kopscli runs the kops program and reads its answers.
package kopscli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
)

// StoreVariable names the state store.
const StoreVariable = "KOPS_STATE_STORE"

// CLI is kops, aimed at one state store.
type CLI struct {
	// Program is the path of kops. It is required.
	Program string
	// Version is the program's, as CheckVersion returned it. It may be empty.
	Version string
	// Store is the URL of the state store. Empty means none, whatever our environment says.
	Store string
	// Kubeconfig must be set, or kops would edit the user's own.
	Kubeconfig string
	// Env entries are NAME=VALUE, and are added to our environment.
	Env []string
	// Lease gives kops a leased account's credentials. It may be nil.
	Lease *boskos.Grant
	// Log, if set, is a file that gets each command, its errors and its progress, but never an answer that Output returns.
	Log string
}

// Since reports whether the program is known to be of that release or later. A pre-release counts as its release.
func (c CLI) Since(release string) bool {
	parsed, err := version.ParseGeneric(c.Version)
	return err == nil && parsed.AtLeast(version.MustParseGeneric(release))
}

// Environ is Env, with what else whoever runs this kops needs.
func (c CLI) Environ() []string {
	// Prow's Azure preset sets it, and these versions refuse to open a store while it is set.
	if strings.HasPrefix(c.Store, "azureblob://") && c.Since("1.35.2") {
		return append(slices.Clone(c.Env), "AZURE_STORAGE_ACCOUNT=")
	}
	return slices.Clone(c.Env)
}

// Error is a command that failed.
type Error struct {
	Command string
	// Stderr is its last lines.
	Stderr string
	Err    error
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %v%s", e.Command, e.Err, text.Quote(e.Stderr))
}

func (e *Error) Unwrap() error { return e.Err }

// Output returns what the command printed, even if it failed. That stays out of the log, which is published:
// it may describe every cluster in a store, or hold a template's secrets.
func (c CLI) Output(ctx context.Context, args ...string) ([]byte, error) {
	var stdout bytes.Buffer
	log, closeLog := c.openLog(args)
	defer closeLog()
	err := c.run(ctx, args, &stdout, log)
	return stdout.Bytes(), err
}

// questionLimit is for a command that only reads, and takes seconds unless its connection has gone silent. A test shortens it.
var questionLimit = 2 * time.Minute

// ask is Output for such a command. It starts kops again if no answer comes.
func (c CLI) ask(ctx context.Context, args ...string) (output []byte, err error) {
	const attempts = 3
	silent := fmt.Errorf("no answer in %s", questionLimit)
	for range attempts {
		asking, cancel := context.WithTimeoutCause(ctx, questionLimit, silent)
		output, err = c.Output(asking, args...)
		cancel()
		if !errors.Is(err, silent) {
			break
		}
	}
	return output, err
}

// Run passes the command's output on as progress.
func (c CLI) Run(ctx context.Context, events report.Sink, args ...string) error {
	events.Notef("%s", CommandLine(args))
	return c.runLogged(ctx, events.Writer(report.Stderr), args...)
}

// RunQuietly leaves the command's output to the log.
func (c CLI) RunQuietly(ctx context.Context, args ...string) error {
	return c.runLogged(ctx, io.Discard, args...)
}

func (c CLI) runLogged(ctx context.Context, progress io.Writer, args ...string) error {
	log, closeLog := c.openLog(args)
	defer closeLog()
	output := io.MultiWriter(progress, log)
	return c.run(ctx, args, output, output)
}

// openLog starts a command's entry. A full disk must not keep a cluster from being deleted, so the log is optional.
func (c CLI) openLog(args []string) (_ io.Writer, closeLog func()) {
	if c.Log == "" {
		return io.Discard, func() {}
	}
	file, err := files.Append(c.Log)
	if err != nil {
		return io.Discard, func() {}
	}
	_, _ = fmt.Fprintf(file, "\n%s $ %s\n", time.Now().UTC().Format(time.RFC3339), CommandLine(args))
	return file, func() { _ = file.Close() }
}

// CommandLine is a kops command as one would type it.
func CommandLine(args []string) string {
	return shellescape.QuoteCommand(append([]string{"kops"}, args...))
}

// grace is short because kops has nothing to save, and a teardown is waiting.
const grace = time.Second

func (c CLI) run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var tail process.Tail
	// An inherited cluster name would narrow a listing.
	aim := []string{"KUBECONFIG=" + c.Kubeconfig, StoreVariable + "=" + c.Store, "KOPS_CLUSTER_NAME="}
	err := process.Run(ctx, process.Spec{
		Argv: append([]string{c.Program}, args...), Env: slices.Concat(c.Lease.Environ(), c.Environ(), aim), Unset: c.Lease.Unset(),
		Grace: grace, Stdout: stdout, Stderr: io.MultiWriter(&tail, stderr),
	})
	if err != nil {
		words := slices.DeleteFunc(slices.Clone(args[:min(2, len(args))]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
		return &Error{Command: CommandLine(words), Stderr: tail.String(), Err: err}
	}
	return nil
}

// oldest is the first kops that can update the control plane alone.
var oldest = version.MajorMinor(1, 31)

// CheckVersion returns the version, if it is new enough.
func (c CLI) CheckVersion(ctx context.Context) (string, error) {
	output, err := c.ask(ctx, "version", "--short")
	if err != nil {
		return "", err
	}
	printed := strings.TrimSpace(string(output))
	parsed, err := version.ParseGeneric(printed)
	if err != nil {
		return "", fmt.Errorf("kops version --short printed %q, which is not a version", printed)
	} else if parsed.LessThan(oldest) {
		return "", fmt.Errorf("kops %s cannot bring the control plane up before the nodes; use %s or later", printed, oldest)
	}
	return printed, nil
}
