// Package kindbuild builds a node image with kind's library. That takes no context and writes to stdout, so it runs in a process of its own.
package kindbuild

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"sigs.k8s.io/kind/pkg/build/nodeimage"
	kindexec "sigs.k8s.io/kind/pkg/exec"
	"sigs.k8s.io/kind/pkg/log"

	"github.com/phasegate/phasegate/internal/base/text"
)

// Command is the hidden first argument for which our programs call Serve.
const Command = "kind-build-node-image"

// DefaultImage is the tag that kind gives an image that it builds.
const DefaultImage = nodeimage.DefaultImage

// Request is one build. With no BaseImage, it has kind's.
type Request struct{ Image, BaseImage, Type, Source string }

// Argv starts this program again to do the build.
func (r Request) Argv() ([]string, error) {
	self, err := os.Executable()
	return []string{self, Command, r.Image, r.BaseImage, r.Type, r.Source}, err
}

// Serve does the build that the words after Command describe.
func Serve(_ context.Context, args []string) error {
	if len(args) != 4 {
		return errors.New(Command + " is not for users")
	}
	options := []nodeimage.Option{
		nodeimage.WithImage(args[0]), nodeimage.WithBuildType(args[2]), nodeimage.WithKubeParam(args[3]),
		nodeimage.WithLogger(Logger{Warnings: os.Stderr, Progress: os.Stderr}),
	}
	if args[1] != "" {
		options = append(options, nodeimage.WithBaseImage(args[1]))
	}
	err := nodeimage.Build(options...)
	if failed := kindexec.RunErrorForError(err); failed != nil {
		return fmt.Errorf("%w%s", err, text.Quote(string(failed.Output)))
	}
	return err
}

// Logger is a logger for kind's library. It writes each message with one call.
type Logger struct {
	Warnings io.Writer
	// Progress may be nil.
	Progress io.Writer
}

var _ log.Logger = Logger{}

// Warn implements log.Logger.
func (l Logger) Warn(message string) { lines{l.Warnings}.Info(message) }

// Warnf implements log.Logger.
func (l Logger) Warnf(format string, args ...any) { lines{l.Warnings}.Infof(format, args...) }

// Error implements log.Logger.
func (l Logger) Error(message string) { l.Warn(message) }

// Errorf implements log.Logger.
func (l Logger) Errorf(format string, args ...any) { l.Warnf(format, args...) }

// V implements log.Logger.
func (l Logger) V(level log.Level) log.InfoLogger {
	if level > 0 || l.Progress == nil {
		return log.NoopInfoLogger{}
	}
	return lines{l.Progress}
}

type lines struct{ io.Writer }

func (l lines) Info(message string)              { _, _ = fmt.Fprintln(l, message) }
func (l lines) Infof(format string, args ...any) { l.Info(fmt.Sprintf(format, args...)) }
func (lines) Enabled() bool                      { return true }
