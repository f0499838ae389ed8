package window

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/local/controlplane"
	"github.com/phasegate/phasegate/internal/local/localcluster"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

// Options say which windows to hold, and how.
type Options struct {
	// Dir is an empty folder for the command's kubeconfig and caches.
	Dir string
	// Choose is given each new id, and how many others of its kind came before it. It returns
	// the id to report it under, and whether to hold it. Nil holds nothing.
	Choose func(id ID, ordinal int) (name ID, held bool)
	// Earlier are the requests of a run with nothing held back, by which a write that should have been refused is known.
	Earlier []*Request
	// Slack is added to the time for which an idle cluster is expected to deliver an effect. It is for a slow machine.
	Slack time.Duration
	// Timer, if set, closes windows in place of the command's waiting.
	Timer *Timer
	// Fault is how a Service's pods fail to answer. Zero closes their port.
	Fault simulation.Fault
	// OnePod gives the fault to only one pod of each Service.
	OnePod bool
	// ReplicaLag has another apiserver establish each CRD, ahead of the one that the command talks to.
	ReplicaLag bool
}

// Stage is a local cluster with a command on it. The cluster's apiservers must have controlplane.InterceptorFlags.
type Stage struct {
	options  Options
	cluster  *localcluster.Cluster
	backends []simulation.Backend
	// own is the route of our own requests, which avoids the proxy.
	own   gate.Cluster
	proxy *proxy

	life       context.Context //nolint:containedctx // it is the stage's own lifetime
	end        context.CancelFunc
	background sync.WaitGroup

	// closing is held while windows close, which takes requests and so too long for mu.
	closing sync.Mutex

	// mu is held from before a write is stored until its windows are open, so that no controller can be quicker.
	mu      sync.Mutex
	windows []*window
	choices map[ID]choice
	// postponed are the writes that are kept back, oldest first.
	postponed []*write
	lastWrite time.Time
	// requests are all of the command's, and underWay those that have not ended.
	requests, underWay []*Request
	progress           progress
	// callers are the objects that make an apiserver call a Service, by key.
	callers map[string]*caller
	// proven are the Services whose pods are known to have answered.
	proven map[types.NamespacedName]bool
	// kinds has, in lower case, the kind of each resource that the command has written.
	kinds map[schema.GroupResource]string
}

type choice struct {
	name ID
	held bool
}

// Begin starts to watch over the cluster. End or Abandon must follow, before the cluster stops.
func Begin(ctx context.Context, cluster *localcluster.Cluster, options Options) (*Stage, error) {
	options.Fault = cmp.Or(options.Fault, simulation.Closed)
	s := &Stage{
		options: options, cluster: cluster, backends: cluster.Network.Backends(),
		own:     gate.Cluster{Config: cluster.RESTConfig("system:explore", controlplane.AdminGroup), Replicas: cluster.Servers()[:1]},
		choices: map[ID]choice{}, callers: map[string]*caller{}, proven: map[types.NamespacedName]bool{},
		kinds: map[schema.GroupResource]string{}, progress: newProgress(),
	}
	s.life, s.end = context.WithCancel(ctx)
	s.noteInstalledCallers()
	var err error
	s.proxy, err = startProxy(s)
	if err != nil {
		s.end()
		return nil, err
	}
	encoded, err := s.proxy.kubeconfig()
	if err = errors.Join(err, os.MkdirAll(options.Dir, files.PrivateDir), files.Write(s.kubeconfig(), encoded, files.Private)); err != nil {
		s.Abandon()
		return nil, err
	}
	cluster.Network.SetMeddler(meddler{s})
	cluster.SetInterceptor(interceptor{s})
	return s, nil
}

func (s *Stage) kubeconfig() string { return filepath.Join(s.options.Dir, "kubeconfig") }

// Environ is what the command needs on top of our own environment. It empties whatever would lead a tool to another cluster.
func (s *Stage) Environ() []string {
	path := []string{os.Getenv("PATH"), s.cluster.Dir.Programs()}
	if self, err := os.Executable(); err == nil {
		path = append(path, filepath.Dir(self))
	}
	variables := []string{
		"KUBECONFIG=" + s.kubeconfig(), "KUBE_CONFIG_PATH=" + s.kubeconfig(), "KUBECACHEDIR=" + filepath.Join(s.options.Dir, "kubectl-cache"),
		"PATH=" + strings.Join(path, string(os.PathListSeparator)),
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "HELM_KUBE") || slices.Contains(otherClusterVariables, name) {
			variables = append(variables, name+"=")
		}
	}
	return variables
}

var otherClusterVariables = []string{"KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBE_CONFIG_PATHS", "KUBE_CTX"}

// End shows the symptom of each window that is still open, and returns what happened. The command must have ended.
func (s *Stage) End() Outcome {
	s.proxy.close()
	s.mu.Lock()
	rest := slices.Clone(s.windows)
	s.mu.Unlock()
	s.close(rest)
	return s.Abandon()
}

// Abandon is End for when it does not matter whether the windows were open.
func (s *Stage) Abandon() Outcome {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.proxy.close()
	s.background.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outcome()
}

// spawn runs some work until the stage ends. It is called with the lock held, so that none starts after that.
func (s *Stage) spawn(work func()) {
	if s.life.Err() == nil {
		s.background.Go(work)
	}
}

// choose is called with the lock held.
func (s *Stage) choose(id ID) choice {
	known, ok := s.choices[id]
	if ok || id == (ID{}) {
		return known
	}
	known.name = id
	if s.options.Choose != nil {
		ordinal := 0
		for earlier := range s.choices {
			if earlier.Kind == id.Kind {
				ordinal++
			}
		}
		known.name, known.held = s.options.Choose(id, ordinal)
	}
	s.choices[id] = known
	return known
}

// open adds a window, unless it is open already. It is called with the lock held.
func (s *Stage) open(w *window) {
	for _, earlier := range s.windows {
		if earlier.id != w.id || earlier.part != w.part || earlier.closed {
			continue
		}
		if earlier.held {
			clear(earlier.tallies) // what the command read before this write was no waiting
			return
		}
		earlier.closed = true
	}
	w.began = time.Now()
	w.tallies = map[string]*tally{}
	s.windows = append(s.windows, w)
	if s.options.Timer != nil {
		if w.held {
			s.spawn(func() { s.closeOnTime(w) })
		}
		return
	}
	// A watch that is older than a hidden object will never hear of it.
	if slices.ContainsFunc(s.underWay, func(r *Request) bool {
		return r.Verb == "watch" && (is(w.shows, r) || w.hidden && r.looksAt(w.subject))
	}) {
		s.spawn(func() { s.closeAsWaited([]*window{w}) })
	}
}

// withNeeds returns the windows, and all that must close before their effects can come. It is called with the lock held.
func (s *Stage) withNeeds(windows ...*window) []*window {
	all := slices.Clone(windows)
	for i := 0; i < len(all); i++ {
		for _, other := range s.windows {
			if !other.released && !slices.Contains(all, other) && (is(all[i].needs, other) || sharesCause(all[i], other)) {
				all = append(all, other)
			}
		}
	}
	return all
}

func sharesCause(a, b *window) bool { return a.cause != "" && a.cause == b.cause }

// blockers are the open windows that keep an effect from coming, its own included. It is called with the lock held.
func (s *Stage) blockers(w *window) []*window {
	return slices.DeleteFunc(s.withNeeds(w), func(other *window) bool { return !other.isOpen() })
}
