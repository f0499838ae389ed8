// Package checkout runs make in a checkout of kops or Kubernetes, and hands on what it built.
package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/base/text"
)

// Grace lets a build stop the containers that it has started.
const Grace = 5 * time.Second

// FindMake fails if there is no make.
func FindMake() error {
	if _, err := exec.LookPath("make"); err != nil {
		return errors.New("--build needs make, which is not on PATH")
	}
	return nil
}

// Make is one run of make.
type Make struct {
	Root      string
	Args, Env []string
	// Isolated keeps the job's variables from a Makefile that would take one such as VERSION or KOPS_BASE_URL for its own.
	Isolated bool
}

// String is the command as one would type it.
func (m Make) String() string {
	return shellescape.QuoteCommand(slices.Concat([]string{"make", "-C", m.Root}, m.Args, m.Env))
}

// Run passes the output on as progress.
func (m Make) Run(ctx context.Context, events report.Sink) error {
	events.Notef("%s", m)
	var tail process.Tail
	output := io.MultiWriter(events.Writer(report.Stderr), &tail)
	spec := process.Spec{Argv: append([]string{"make"}, m.Args...), Dir: m.Root, Env: m.Env, Grace: Grace, Stdout: output, Stderr: output}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); m.Isolated && !isForTools(name) {
			spec.Unset = append(spec.Unset, name)
		}
	}
	if err := process.Run(ctx, spec); err != nil {
		return fmt.Errorf("make %s: %w%s", m.Args[0], err, text.Quote(tail.String()))
	}
	return nil
}

// isForTools is true of what Go, Docker and gcloud need to find their settings and the network, and of CI, which puts the commit in a version.
func isForTools(name string) bool {
	name = strings.ToUpper(name)
	return slices.Contains([]string{"HOME", "PATH", "TMPDIR", "CI", "GOPATH", "GOPROXY", "GOCACHE", "GOMODCACHE", "DOCKER_HOST"}, name) ||
		strings.HasPrefix(name, "CLOUDSDK_") || strings.HasPrefix(name, "PHASEGATE_") || strings.HasSuffix(name, "_PROXY")
}

// GiveToTesters copies the programs that kubetest2's testers take with --use-built-binaries. With no folder for them, it does nothing.
func GiveToTesters(events report.Sink, built, testerDir string) error {
	if testerDir == "" {
		return nil
	}
	for _, name := range []string{"kubectl", "e2e.test", "ginkgo"} {
		source, target := filepath.Join(built, name), filepath.Join(testerDir, name)
		if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
			events.Warnf("the build has left no %s for the tester", source)
			continue
		}
		if err := files.Copy(source, target); err != nil {
			return err
		}
		if err := os.Chmod(target, files.Program); err != nil {
			return err
		}
	}
	return nil
}
