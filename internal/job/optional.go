package job

import (
	"context"
	"time"

	"github.com/phasegate/phasegate/framework/report"
)

// A provider may implement these besides the interfaces of package phase. They concern a job, and no runner of phases.

// Leaser is a provider that needs a resource from Boskos though none was asked for.
type Leaser interface {
	// LeaseType returns its type, and what to tell a user who cannot get one. An empty type means that none is needed.
	LeaseType() (resourceType, advice string)
}

// Rehearser is a provider that can tell a dry run, in order, the commands that a run would start.
type Rehearser interface {
	Commands() []string
}

// Blocker is a provider that can tell a dry run all that would stop a run on this machine.
type Blocker interface {
	// Blockers must not run a program, call a cloud or write a file.
	Blockers() error
}

// Reopener is a provider that must act on its MarkLatest flags before a later command uses its cluster.
type Reopener interface {
	Reopen(ctx context.Context, events report.Sink) error
}

// Publisher is a provider with something to do once the tests have passed.
type Publisher interface {
	Publish(ctx context.Context, events report.Sink) error
}

// SlowLogger is a provider whose logs may need more than the usual time.
type SlowLogger interface {
	// LogsTime is how much more.
	LogsTime() time.Duration
}

// BuildPhase is the first phase of a provider that was given the flag of the same name.
const BuildPhase = "build"

// Kubetest2 is what a provider is told when it stands in for one of kubetest2's deployers.
type Kubetest2 struct {
	// TesterDir is where testers look for the programs that a build has made.
	TesterDir string
	// BuildOnly is set when no cluster follows the build, whose results must then outlast the run.
	BuildOnly bool
}
