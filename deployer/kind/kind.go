// Package kind brings a kind cluster up in steps: the control plane, its network,
// and only then the workers. It needs a container engine, but no kind program.
package kind

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/base/files"
)

const cniPhase = "cni"

// startTimeout allows for pulling a node image.
const startTimeout = 15 * time.Minute

// Options describe a kind cluster.
type Options struct {
	// Dir is the run directory. It is required.
	Dir string
	// Name is the cluster's. Empty means that of Config, or else one made from Run, or else from Dir.
	Name string
	// Run names the run. It may be empty.
	Run string
	// Config is the path of a kind configuration file. Empty means one control plane, and Nodes workers.
	Config string
	// Image is every node's. Empty means that of Config, or kind's default.
	Image string
	// Nodes is the number of workers, for a Config that lists no nodes. With none, pods run on the control plane.
	Nodes int
	// Timeout replaces each phase's own limit. Zero keeps those.
	Timeout time.Duration
	// ExportKubeconfig is a kubeconfig of the user's to add the cluster to, until Down.
	ExportKubeconfig string
	// Kubetest2Defaults adds it to kubectl's own if that has no cluster, since kubetest2-kind's users look there.
	Kubetest2Defaults bool

	// Build adds a first phase that builds the node image. It works only in phasegate's own programs, which it starts again.
	Build bool
	// BuildOnly says that no other phase will run, so that the image must outlast Down.
	BuildOnly bool
	// KubeRoot, BuildType and BaseImage are as for kind build node-image. Each may be empty.
	KubeRoot, BuildType, BaseImage string
	// TesterDir gets the kubectl, e2e.test and ginkgo of a build from source. Empty builds none.
	TesterDir string
}

// Provider is a phase.Provider.
type Provider struct {
	options Options
	config  *v1alpha4.Cluster
	// ownName is set when nobody else would have chosen the cluster's name.
	ownName bool
	// creating is held during kind's Create, which cannot be cancelled.
	creating sync.Mutex
	state    *files.State[state]
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,49}$`)

var (
	_ phase.Provider    = (*Provider)(nil)
	_ phase.Attacher    = (*Provider)(nil)
	_ phase.Creator     = (*Provider)(nil)
	_ phase.DirChecker  = (*Provider)(nil)
	_ phase.ImageLoader = (*Provider)(nil)
)

// New checks the options and starts nothing.
func New(options Options) (_ *Provider, err error) {
	switch {
	case options.Dir == "":
		return nil, errors.New("the kind provider needs a run directory")
	case options.Nodes < 0:
		return nil, fmt.Errorf("there cannot be %d nodes", options.Nodes)
	}
	if err := options.checkBuildType(); err != nil {
		return nil, err
	}
	options.Dir, err = filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	p := &Provider{options: options}
	p.state, err = stateFormat.Open(p.statePath())
	if err != nil {
		return nil, err
	}
	saved := p.state.Get()
	if saved.Claimed {
		// The file may have changed or gone since, and the cluster has not.
		p.config = saved.Config
		if saved.Nodes != options.Nodes {
			return nil, fmt.Errorf("kind cannot add or remove a node of the cluster in %s; take it down first", options.Dir)
		}
		return p, nil
	}
	p.config, err = loadConfig(options)
	if errors.Is(err, fs.ErrNotExist) && saved.Config != nil {
		p.config = saved.Config
	} else if err != nil {
		return nil, err
	}
	p.ownName = p.config.Name == ""
	if p.ownName {
		p.config.Name = options.defaultName()
	}
	if !validName.MatchString(p.config.Name) {
		return nil, fmt.Errorf("the cluster name %q must be up to 50 lower-case letters, digits, dots and dashes", p.config.Name)
	}
	return p, nil
}

func (o Options) defaultName() string {
	return fmt.Sprintf("phasegate-%.4x", sha256.Sum256([]byte(cmp.Or(o.Run, o.Dir))))
}

// Phases are control-plane, cni and nodes, after any build.
func (p *Provider) Phases() []phase.Phase {
	network := []gate.Check{checks.Namespace(metav1.NamespaceDefault)}
	if !p.config.Networking.DisableDefaultCNI {
		network = append(network, checks.Nodes(count(p.config, v1alpha4.ControlPlaneRole)), addOn("DaemonSet", "kindnet"))
	}
	limit := p.options.Timeout
	phases := []phase.Phase{
		{
			Name:    phase.ControlPlane,
			Timeout: cmp.Or(limit, startTimeout),
			Action:  p.startControlPlane,
			Gate:    gate.Gate{Checks: []gate.Check{checks.APIServer()}},
		},
		{Name: cniPhase, Timeout: limit, Needs: []string{phase.ControlPlane}, Action: p.installAddOns, Gate: gate.Gate{Checks: network}},
		{Name: phase.Nodes, Timeout: limit, Needs: []string{cniPhase}, Action: p.joinWorkers, Gate: gate.Gate{Checks: []gate.Check{
			checks.Nodes(len(p.config.Nodes)), addOn("DaemonSet", "kindnet"), addOn("DaemonSet", "kube-proxy"), addOn("Deployment", "coredns"),
		}}},
	}
	if !p.options.Build {
		return phases
	}
	phases[0].Needs = []string{buildPhase}
	return append([]phase.Phase{{Name: buildPhase, Timeout: cmp.Or(limit, buildTimeout), Action: p.buildImage}}, phases...)
}

// Kubeconfig is DIR/kubeconfig. For several control planes, it lists each one's own address too.
func (p *Provider) Kubeconfig() string { return filepath.Join(p.options.Dir, "kubeconfig") }

// Attach reports whether the cluster of an earlier command still has its containers.
func (p *Provider) Attach(ctx context.Context) (bool, error) {
	saved := p.state.Get()
	if saved.Container == "" {
		return saved.Config != nil, nil
	}
	found, err := p.containers(ctx)
	if err != nil || found.isOurs(saved) {
		return err == nil && found.isStarted(saved), err
	}
	return false, p.state.Update(func(s *state) { *s = state{Config: p.config, outside: s.outside} })
}
