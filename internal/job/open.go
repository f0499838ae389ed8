package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/job/plan"
)

// ErrNothingThere is Reopen's error for a run directory with no cluster.
var ErrNothingThere = errors.New("there is no cluster in the run directory")

// Open reads and checks everything, and only then makes the run directory. Every error is a fault in what was asked for.
func Open(ctx context.Context, options Options) (_ *Job, err error) {
	j, err := newJob(options)
	if err != nil {
		return nil, err
	}
	defer j.unlockOn(&err)
	resuming := j.dir.hasJournal()
	if resuming {
		if err := j.dir.reopen(options.Run); err != nil {
			return nil, err
		}
	}
	if err := j.prepare(ctx, resuming); err != nil {
		return nil, err
	}
	if !resuming {
		if err := j.dir.create(); err != nil {
			return nil, err
		}
	}
	return j, j.start()
}

// Reopen opens a run directory from its journal alone, for Down and the like. The plan need not exist any more.
func Reopen(options Options) (_ *Job, err error) {
	j, err := newJob(options)
	if err != nil {
		return nil, err
	}
	defer j.unlockOn(&err)
	changed := false
	switch {
	case j.dir.hasJournal():
		if err = j.dir.reopen(options.Run); err == nil {
			changed, err = j.dir.journal.adoptLatest(options.Providers, options.Flags)
		}
	case options.Provider == "" || options.Run == "":
		err = ErrNothingThere
	default:
		// The run directory has been lost, but a cloud's resources carry the run's name.
		j.dir.journal.Provider = options.Provider
		j.dir.journal.Settings = options.Flags
		err = j.dir.create()
	}
	if err != nil {
		return nil, err
	}
	j.provider, err = j.dir.journal.provider(options.Providers, j.lease.grant, options.Kubetest2)
	if err != nil {
		return nil, err
	}
	if changed {
		if err := j.dir.journal.Save(j.dir.journal.Progress()); err != nil { // a full disk must not stop a teardown
			options.Events.Warnf("later commands will not know of this one's flags: %v", err)
		}
	}
	return j, j.start()
}

// Peek returns the provider of a run directory without taking its lock, for a command that a plan's own phase may run.
func Peek(kinds ProviderKinds, runDir string) (phase.Provider, error) {
	dir, err := filepath.Abs(runDir)
	if err != nil || !hasJournal(dir) {
		return nil, cmp.Or(err, fmt.Errorf("%w %s", ErrNothingThere, runDir))
	}
	read, err := readJournal(dir)
	if err != nil {
		return nil, err
	}
	return read.provider(kinds, nil, nil)
}

func newJob(options Options) (*Job, error) {
	var err error
	options.RunDir, err = filepath.Abs(options.RunDir)
	if err == nil && options.Artifacts != "" {
		options.Artifacts, err = filepath.Abs(options.Artifacts)
	}
	return &Job{options: options, dir: newRunDir(options.RunDir, options.Run), lease: newLease(options.Lease, options.RunDir)}, err
}

func (j *Job) unlockOn(err *error) {
	if *err != nil {
		j.dir.unlock()
	}
}

// start begins the reports, and the heartbeat of an earlier command's lease.
func (j *Job) start() (err error) {
	j.artifacts, err = openArtifacts(j.options.Artifacts, j.dir.journal.Run, j.options.Events)
	if err != nil {
		return err
	}
	return j.lease.resume(j.Events())
}

// prepare makes the provider and the phases, and notes in the journal what they were made from. It writes no file.
func (j *Job) prepare(ctx context.Context, resuming bool) error {
	journal := j.dir.journal
	inputs, err := j.options.over(journal.Inputs)
	if err != nil {
		return err
	}
	loaded, err := inputs.load()
	if err != nil {
		return err
	}
	if earlier := journal.Inputs.Plan; earlier != "" && inputs.Plan == "" {
		j.options.Events.Warnf("-f takes the place of the plan %s, whose phases no longer count; to keep them, name it too", earlier)
	}
	name := cmp.Or(j.options.Provider, journal.Provider, loaded.Provider, j.options.Providers[0].Name)
	if resuming && name != journal.Provider {
		return fmt.Errorf("%s holds a cluster of the %s provider; take it down first, or use another run directory",
			j.dir.path, journal.Provider)
	}
	provider, settings, err := buildProvider(j.options.Providers, name, loaded, inputs.Flags, Environment{
		Dir: j.dir.path, Run: journal.Run, Backends: loaded.Backends,
		Timeout: j.options.Timeout, Tethered: j.options.Tethered, Lease: j.lease.grant,
		Kubetest2: j.options.Kubetest2, DryRun: j.dryRun,
	})
	if err != nil {
		return err
	}
	j.provider = provider
	j.lease.adoptDefault(provider, j.options.Tethered)
	if resuming {
		if err := j.checkSameCluster(settings); err != nil {
			return err
		}
	}
	if checker, ok := provider.(phase.DirChecker); ok && len(journal.Phases) == 0 {
		if err := checker.CheckDir(); err != nil {
			return err
		}
	}
	if err := j.compilePlan(ctx, loaded); err != nil {
		return err
	}
	for flag := range inputs.Flags {
		inputs.Flags[flag] = settings[flag] // in which paths are absolute
	}
	journal.Provider = name
	journal.Settings = settings
	journal.Inputs, err = inputs.absolute()
	return err
}

// checkSameCluster refuses settings that describe another cluster than the journal's.
func (j *Job) checkSameCluster(settings Settings) error {
	journal := j.dir.journal
	before, err := j.options.Providers.describe(journal.Provider, journal.Settings)
	if err != nil {
		return err
	}
	now, err := j.options.Providers.describe(journal.Provider, settings)
	if err != nil {
		return err
	}
	for _, flag := range slices.Sorted(maps.Keys(now)) {
		if now[flag] != before[flag] {
			return fmt.Errorf("the cluster in %s was started with another --%s; take it down first", j.dir.path, flag)
		}
	}
	return nil
}

func (j *Job) compilePlan(ctx context.Context, loaded *plan.Plan) error {
	// The owner has the run directory because that one's lock shows that no other helm of this run is at work.
	with := tools{stdin: j.options.Stdin, commands: j.commands(), revisionOwner: j.dir.journal.Run + "\n" + j.dir.path}
	steps, err := compile(ctx, loaded, j.provider, with)
	if err != nil {
		return err
	}
	j.phases, err = schedule(j.provider, steps)
	if err != nil {
		return err
	}
	if len(j.options.Command) > 0 {
		last, err := with.commands.lastPhase(j.options.Command, j.phases)
		if err != nil {
			return err
		}
		j.phases = append(j.phases, last)
	}
	names := namesOf(j.phases)
	if until := j.options.Until; until != "" && !slices.Contains(names, until) {
		return fmt.Errorf("--until: there is no phase %q%s", until, text.Suggest(until, names))
	}
	return with.commands.checkPhases(names)
}
