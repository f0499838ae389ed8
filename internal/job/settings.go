package job

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/job/plan"
)

// Settings are the values given to a provider's flags, by flag name.
type Settings map[string][]string

func (s Settings) with(later Settings) Settings {
	all := Settings{}
	maps.Copy(all, s)
	maps.Copy(all, later)
	return all
}

// Environment is what a provider is told besides its flags.
type Environment struct {
	// Dir is the run directory, as an absolute path.
	Dir string
	// Run is the run's name.
	Run string
	// Backends are the plan's. A provider that is made again for a teardown gets none.
	Backends []plan.Backend
	// Timeout is --timeout, for a provider whose phases have limits of their own. It is zero if not given.
	Timeout time.Duration
	// Tethered asks that a cluster on this machine end with this process, even if that is killed. Otherwise it outlives it.
	Tethered bool
	// Lease has the credentials of a Boskos resource by the time that a phase or a teardown runs. It may be nil.
	Lease *boskos.Grant
	// Kubetest2 is nil for a command of phasegate's own.
	Kubetest2 *Kubetest2
	// DryRun asks a Builder to find all that is wrong, and to return a provider that can describe itself if it can.
	DryRun bool
}

// Builder makes a provider from the flags that were defined with it.
type Builder func(Environment) (phase.Provider, error)

// Kind is one value of --provider. Define adds its flags, and returns something that reads them when it is called.
type Kind[T any] struct {
	Name   string
	Define func(*pflag.FlagSet) T
}

// Kinds are the values of --provider that a command offers. The first is the default.
type Kinds[T any] []Kind[T]

// ProviderKinds are the providers.
type ProviderKinds = Kinds[Builder]

// Configure sets one kind's flags.
func (kinds Kinds[T]) Configure(name string, given Settings) (T, error) {
	flags, defined, err := kinds.define(name)
	if err != nil {
		return defined, err
	}
	return defined, setAll(flags, given)
}

func setAll(flags *pflag.FlagSet, given Settings) error {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if err := set(flags, name, given[name]); err != nil {
			return err
		}
	}
	return nil
}

// describe returns the value of each flag that describes the cluster, in one spelling however it was written or repeated.
func (kinds Kinds[T]) describe(name string, given Settings) (map[string]string, error) {
	flags, _, err := kinds.define(name)
	if err != nil {
		return nil, err
	}
	if err := setAll(flags, given); err != nil {
		return nil, err
	}
	values := map[string]string{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, adjustable := flag.Annotations[adjustableAnnotation]; !adjustable {
			values[flag.Name] = flag.Value.String()
		}
	})
	return values, nil
}

// Names are the values of --provider.
func (kinds Kinds[T]) Names() []string {
	var names []string
	for _, kind := range kinds {
		names = append(names, kind.Name)
	}
	return names
}

func (kinds Kinds[T]) define(name string) (*pflag.FlagSet, T, error) {
	i := slices.Index(kinds.Names(), name)
	if i < 0 {
		return nil, *new(T), fmt.Errorf("unknown provider %q%s", name, text.Suggest(name, kinds.Names()))
	}
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	return flags, kinds[i].Define(flags), nil
}

// setting records a flag's values. Providers share names such as --nodes, and which one is meant is known only later.
type setting struct {
	settings   Settings
	name, kind string
	owners     []string
}

func (s *setting) String() string { return strings.Join(s.settings[s.name], ",") }
func (s *setting) Type() string   { return s.kind }
func (s *setting) Set(value string) error {
	s.settings[s.name] = append(s.settings[s.name], value)
	return nil
}

// AddFlags adds every provider's flags, whose values go to the returned settings.
func (kinds Kinds[T]) AddFlags(flags *pflag.FlagSet) Settings {
	settings, added := Settings{}, map[string]*setting{}
	for _, kind := range kinds {
		own, _, _ := kinds.define(kind.Name)
		own.VisitAll(func(flag *pflag.Flag) {
			if added[flag.Name] == nil && flags.Lookup(flag.Name) != nil {
				return // the command has a flag of this name, and passes it on itself
			}
			if added[flag.Name] == nil {
				added[flag.Name] = &setting{settings: settings, name: flag.Name, kind: flag.Value.Type()}
				flags.AddFlag(&pflag.Flag{Name: flag.Name, Value: added[flag.Name], NoOptDefVal: flag.NoOptDefVal, Hidden: true})
			}
			if shared := flags.Lookup(flag.Name); !flag.Hidden {
				added[flag.Name].owners = append(added[flag.Name].owners, kind.Name)
				_, usage, _ := strings.Cut(shared.Usage, ": ")
				shared.Usage = strings.Join(added[flag.Name].owners, ", ") + ": " + cmp.Or(usage, flag.Usage)
				shared.Hidden = false
			}
		})
	}
	return settings
}

func (kinds Kinds[T]) has(flagName string) bool {
	return slices.ContainsFunc(kinds.Names(), func(name string) bool {
		flags, _, _ := kinds.define(name)
		return flags.Lookup(flagName) != nil
	})
}

// buildProvider applies the plan's options and then the flags, and returns all that was set.
func buildProvider(
	kinds ProviderKinds, name string, loaded *plan.Plan, given Settings, environment Environment,
) (phase.Provider, Settings, error) {
	flags, build, err := kinds.define(name)
	if err != nil && loaded.Provider == name {
		return nil, nil, loaded.Errorf("provider", "%w", err)
	} else if err != nil {
		return nil, nil, err
	}
	effective := Settings{}
	for _, option := range slices.Sorted(maps.Keys(loaded.Options)) {
		// A plan that is run on another provider than its own leaves that one's options behind.
		foreign := !isShared(flags.Lookup(option)) && kinds.has(option) && name != cmp.Or(loaded.Provider, kinds[0].Name)
		if _, overridden := given[option]; overridden || foreign {
			continue
		}
		effective[option] = anchored(flags.Lookup(option), loaded.Options[option], loaded.Path)
		if err := set(flags, option, effective[option]); err != nil {
			return nil, nil, loaded.Errorf("options."+option, "%w", err)
		}
	}
	for _, flag := range slices.Sorted(maps.Keys(given)) {
		effective[flag] = anchored(flags.Lookup(flag), given[flag], filepath.Clean)
		if err := set(flags, flag, effective[flag]); err != nil {
			return nil, nil, err
		}
	}
	provider, err := build(environment)
	if err != nil && len(given) == 0 && len(loaded.Options) > 0 {
		err = loaded.Errorf("options", "%w", err)
	}
	return provider, effective, err
}

func set(flags *pflag.FlagSet, name string, values []string) error {
	if flags.Lookup(name) == nil {
		var known []string
		flags.VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				known = append(known, flag.Name)
			}
		})
		return fmt.Errorf("the %s provider has no option %q%s", flags.Name(), name, text.Suggest(name, known))
	}
	for _, value := range values {
		if err := flags.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}
