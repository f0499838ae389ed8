package providers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/deployer/local"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/job/plan"
	"github.com/phasegate/phasegate/internal/local/localcluster"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

func defineLocal(flags *pflag.FlagSet) job.Builder {
	return defineHosted(flags, func(environment job.Environment) localcluster.Hosting {
		if environment.Tethered {
			return localcluster.Tethered
		}
		return localcluster.Detached
	})
}

// DefineExplored is the local provider for a cluster in this process, on which a command is to be explored.
func DefineExplored(flags *pflag.FlagSet) job.Builder {
	build := defineHosted(flags, func(job.Environment) localcluster.Hosting { return localcluster.Intercepted })
	return func(environment job.Environment) (phase.Provider, error) {
		provider, err := build(environment)
		if backed, ok := provider.(LocalWithBackends); ok {
			backed.commandFollows = true
			return backed, err
		}
		return provider, err
	}
}

func defineHosted(flags *pflag.FlagSet, hostingFor func(job.Environment) localcluster.Hosting) job.Builder {
	var options local.Options
	flags.IntVar(&options.Nodes, "nodes", 1, "the number of worker nodes")
	flags.IntVar(&options.Replicas, "apiservers", 1, "the number of apiserver replicas")
	flags.StringVar(&options.KubernetesVersion, "kubernetes-version", "", "the version of Kubernetes, such as 1.34")
	flags.BoolVar(&options.AuditLog, "audit-log", false, "record every request among the cluster's logs")
	programs := imagePrograms{}
	flags.Var(programs, "backend", "run a program on this machine as every container that has the image")
	job.MarkProgram(flags, "backend")
	job.MarkAdjustable(flags, "nodes", "backend")
	return func(environment job.Environment) (phase.Provider, error) {
		switch {
		case options.Nodes < 0:
			return nil, fmt.Errorf("a cluster cannot have %d nodes", options.Nodes)
		case options.Replicas < 1:
			return nil, fmt.Errorf("a cluster cannot have %d apiservers", options.Replicas)
		case options.Nodes == 0:
			options.Nodes = local.NoNodes
		}
		options.Dir = environment.Dir
		options.Lease = environment.Lease
		options.Hosting = hostingFor(environment)
		options.Backends = localBackends(environment.Backends, programs)
		provider, err := local.New(options)
		if err != nil || len(options.Backends) == 0 {
			return provider, err
		}
		return LocalWithBackends{Provider: provider, dir: localcluster.Dir(environment.Dir)}, nil
	}
}

// imagePrograms is --backend: the path of a program, by image.
type imagePrograms map[string]string

func (p imagePrograms) String() string { return "" }
func (p imagePrograms) Type() string   { return "IMAGE=PATH" }
func (p imagePrograms) Set(value string) error {
	image, path, _ := strings.Cut(value, "=")
	if image == "" || path == "" {
		return errors.New("it is written IMAGE=PATH, such as controller=bin/manager")
	}
	p[image] = path
	return nil
}

// localBackends lets a flag replace the plan's backend of the same image.
func localBackends(planned []plan.Backend, programs imagePrograms) []local.Backend {
	var backends []local.Backend
	for _, backend := range planned {
		if programs[backend.Image] != "" {
			continue
		}
		namespace, service, _ := strings.Cut(backend.Service, "/")
		backends = append(backends, local.Backend{
			Namespace: namespace, Service: service, ServiceAccount: backend.ServiceAccount, Image: backend.Image,
			Argv: backend.Run, Build: backend.Path(backend.Build), Env: job.Environ(backend.Env), Dir: backend.Path(backend.Dir),
		})
	}
	for _, image := range slices.Sorted(maps.Keys(programs)) {
		backends = append(backends, local.Backend{Image: image, Argv: []string{programs[image]}})
	}
	return backends
}

// LocalWithBackends is a local provider that also answers for its backends.
type LocalWithBackends struct {
	*local.Provider
	dir localcluster.Dir
	// commandFollows is set if the backends' pods may still come after the last phase.
	commandFollows bool
}

var _ job.BackendRunner = LocalWithBackends{}

// ReachBoundary implements job.BackendRunner.
func (l LocalWithBackends) ReachBoundary(ctx context.Context, name string, last bool) ([]string, error) {
	return l.dir.ReachBoundary(ctx, simulation.Boundary{Phase: name, Last: last && !l.commandFollows})
}

// IsOutdated implements job.BackendRunner.
func (l LocalWithBackends) IsOutdated(ctx context.Context, name string) (bool, error) {
	outdated, err := l.dir.OutdatedPhases(ctx)
	return slices.Contains(outdated, name) || name == phase.Nodes && slices.Contains(outdated, simulation.AllPhases), err
}
