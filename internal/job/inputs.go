package job

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/internal/job/plan"
)

// Inputs are the plan, manifests and provider flags of a command line.
type Inputs struct {
	// Plan is a file. With neither it nor Files, an earlier command's inputs stand.
	Plan string `json:"plan,omitempty"`
	// Files become one apply phase each, after the plan's.
	Files []string `json:"files,omitempty"`
	// Recursive reads the folders inside those of Files too.
	Recursive bool `json:"recursive,omitempty"`
	// Namespace is for the objects of Files that name none. Empty means default.
	Namespace string `json:"namespace,omitempty"`
	// Ignore lists KIND or KIND/NAME that no phase waits for.
	Ignore []string `json:"ignore,omitempty"`
	// Health lists files of rules for every phase.
	Health []string `json:"health,omitempty"`
	// NoBuiltInHealth turns the built-in rules off in every phase.
	NoBuiltInHealth bool `json:"noBuiltInHealth,omitempty"`
	// Flags are the provider's. They outrank an earlier command's, and the plan's options.
	Flags Settings `json:"flags,omitempty"`
}

// over fills in what this command left out from what an earlier one on the same cluster said.
func (in Inputs) over(earlier Inputs) (Inputs, error) {
	if in.Plan == "" && len(in.Files) == 0 {
		if slices.Contains(earlier.Files, "-") {
			return in, errors.New("the earlier command read manifests from standard input; give them again with -f")
		}
		in.Plan = earlier.Plan
		in.Files = earlier.Files
		in.Recursive = earlier.Recursive
		in.Namespace = earlier.Namespace
		in.Ignore = slices.Concat(earlier.Ignore, in.Ignore)
	}
	// Forgetting a rule would open the gate that it keeps shut.
	if len(in.Health) == 0 {
		in.Health = earlier.Health
	}
	in.NoBuiltInHealth = in.NoBuiltInHealth || earlier.NoBuiltInHealth
	// The list is in each phase's digest as it was written, with its order and any repeats.
	if sets.New(in.Ignore...).Equal(sets.New(earlier.Ignore...)) {
		in.Ignore = earlier.Ignore
	}
	in.Flags = earlier.Flags.with(in.Flags)
	return in, nil
}

// absolute makes the inputs mean the same from any folder.
func (in Inputs) absolute() (Inputs, error) {
	var errs []error
	resolve := func(path string) string {
		if path == "" || path == "-" || strings.Contains(path, "://") {
			return path
		}
		resolved, err := filepath.Abs(path)
		errs = append(errs, err)
		return resolved
	}
	in.Plan = resolve(in.Plan)
	in.Files = slices.Clone(in.Files)
	for i, file := range in.Files {
		in.Files[i] = resolve(file)
	}
	in.Health = slices.Clone(in.Health)
	for i, file := range in.Health {
		in.Health[i] = resolve(file)
	}
	return in, errors.Join(errs...)
}

// load returns the plan, with a phase added for each file.
func (in Inputs) load() (*plan.Plan, error) {
	loaded := &plan.Plan{}
	if in.Plan != "" {
		var err error
		loaded, err = plan.Load(in.Plan)
		if err != nil {
			return nil, err
		}
	}
	for _, file := range in.Files {
		loaded.Phases = append(loaded.Phases, plan.Phase{Apply: []string{file}, Recursive: in.Recursive, Namespace: in.Namespace})
	}
	for i := range loaded.Phases {
		loaded.Phases[i].Ignore = slices.Concat(loaded.Phases[i].Ignore, in.Ignore)
	}
	rules, err := checks.LoadHealthRules(withoutRepeats(in.Health)...)
	if err != nil {
		return nil, err
	}
	loaded.AddHealth(rules, in.NoBuiltInHealth)
	return loaded, nil
}

// withoutRepeats keeps the last mention of each file, since a later file's rules win.
func withoutRepeats(paths []string) []string {
	var kept []string
	for i, path := range paths {
		if !slices.Contains(paths[i+1:], path) {
			kept = append(kept, path)
		}
	}
	return kept
}

var notInName = regexp.MustCompile(`[^\pL\pN._-]+`)

// nameFor names a file's phase after the file, with a number if that is taken.
func nameFor(file string, taken func(string) bool) string {
	if parsed, err := url.Parse(file); err == nil && parsed.Host != "" {
		file = parsed.Path
	} else if absolute, err := filepath.Abs(file); err == nil && file != "-" {
		file = absolute
	}
	base := filepath.Base(file)
	base = strings.TrimSuffix(base, filepath.Ext(base))
	base = strings.Trim(notInName.ReplaceAllString(base, "-"), "-.")
	if base == "" {
		base = "manifests"
	}
	name := base
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}
