package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/job/plan"
)

// journalVersion is the version of journal.json.
const journalVersion = 1

// state is journal.json: all that up needs to resume, and down to delete.
type state struct {
	Version  int    `json:"version"`
	Run      string `json:"run"`
	Provider string `json:"provider"`
	// Inputs is what was asked for, for an up that is given nothing.
	Inputs Inputs `json:"inputs"`
	// Settings are the provider's flags from all sources, so that down needs no plan.
	Settings Settings       `json:"settings,omitempty"`
	Phases   phase.Progress `json:"phases"`
}

// journal keeps two copies, so that a damaged one never strands a cluster that costs money.
type journal struct {
	dir string
	mu  sync.Mutex
	state
}

func journalPaths(dir string) [2]string {
	return [2]string{filepath.Join(dir, "journal.json"), filepath.Join(dir, "journal.json.copy")}
}

func hasJournal(dir string) bool {
	paths := journalPaths(dir)
	return files.Exists(paths[0]) || files.Exists(paths[1])
}

func readJournal(dir string) (*journal, error) {
	paths := journalPaths(dir)
	read, err := readState(paths[0])
	if err != nil && !files.IsNewer(err) {
		if copied, copyErr := readState(paths[1]); copyErr == nil {
			read = copied
			err = nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", paths[0], err)
	}
	return &journal{dir: dir, state: read}, nil
}

func readState(path string) (state, error) {
	encoded, err := files.Read(path)
	if err != nil {
		return state{}, err
	}
	var read state
	if err := files.Decode(encoded, journalVersion, &read); files.IsNewer(err) {
		return state{}, err
	} else if err != nil {
		return state{}, fmt.Errorf("the journal is damaged: %w", err)
	} else if read.Version == 0 || read.Provider == "" {
		return state{}, errors.New("this is not a phasegate journal")
	}
	return read, nil
}

// Progress implements phase.Journal.
func (j *journal) Progress() phase.Progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.Phases
}

// Save implements phase.Journal.
func (j *journal) Save(progress phase.Progress) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Version = journalVersion
	j.Phases = progress
	encoded, err := json.MarshalIndent(j.state, "", "  ")
	for _, path := range journalPaths(j.dir) {
		if err == nil {
			err = files.Write(path, append(encoded, '\n'), files.Private)
		}
	}
	return err
}

// undoPhases keeps a later Up from trusting a cluster that is half deleted. The names stay, to show that something was made.
func (j *journal) undoPhases() error {
	begun := phase.Progress{}
	for name := range j.Progress() {
		begun[name] = phase.Entry{}
	}
	if len(begun) == 0 {
		return nil
	}
	return j.Save(begun)
}

// provider makes the run's provider again, with no plan.
func (j *journal) provider(kinds ProviderKinds, lease *boskos.Grant, kubetest2 *Kubetest2) (phase.Provider, error) {
	environment := Environment{Dir: j.dir, Run: j.Run, Lease: lease, Kubetest2: kubetest2}
	provider, _, err := buildProvider(kinds, j.Provider, &plan.Plan{}, j.Settings, environment)
	return provider, err
}

// adoptLatest takes over the values of a later command's MarkLatest flags, and reports whether there were any.
func (j *journal) adoptLatest(kinds ProviderKinds, given Settings) (adopted bool, err error) {
	flags, _, err := kinds.define(j.Provider)
	if err != nil {
		return false, err
	}
	latest := Settings{}
	for name, values := range given {
		if flag := flags.Lookup(name); flag != nil && values[len(values)-1] != "" {
			if _, ok := flag.Annotations[latestAnnotation]; ok {
				latest[name] = anchored(flag, values, filepath.Clean)
			}
		}
	}
	j.Settings = j.Settings.with(latest)
	j.Inputs.Flags = j.Inputs.Flags.with(latest)
	return len(latest) > 0, nil
}

func (j *journal) remove() error {
	paths := journalPaths(j.dir)
	return errors.Join(files.Remove(paths[1]), files.Remove(paths[0]))
}
