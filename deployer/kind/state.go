package kind

import (
	"path/filepath"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/phasegate/phasegate/internal/base/files"
)

// state is what may have been made. Each thing is recorded before it exists.
type state struct {
	// Config is nil when nothing is known of the run.
	Config *v1alpha4.Cluster `json:"config"`
	// Nodes is the option that the cluster was made with, which a resumed run must repeat.
	Nodes int `json:"nodes,omitempty"`
	// Engine is the container engine that has the cluster. It is empty until the name is claimed.
	Engine string `json:"engine,omitempty"`
	// Claimed is set once the name is known to be free.
	Claimed bool `json:"claimed,omitempty"`
	// Creating is set until kind's Create has succeeded. Until then, a container may be on its way.
	Creating bool `json:"creating,omitempty"`
	// Started is set from when the control plane has been set up until its removal begins.
	Started bool `json:"started,omitempty"`
	// Container is the id of the first control plane, which tells our cluster from a later one of its name.
	Container string `json:"container,omitempty"`
	// Joining are the workers that have begun to join, and Joined those that have finished.
	Joining []string `json:"joining,omitempty"`
	Joined  []string `json:"joined,omitempty"`
	outside
}

// outside is what may be left outside the cluster, and so stays on record when that is made again.
type outside struct {
	// Builder is the container that a node image was last built in.
	Builder string `json:"builder,omitempty"`
	// SharedKubeconfig is a file of the user's that has the cluster in it too.
	SharedKubeconfig string `json:"sharedKubeconfig,omitempty"`
}

var stateFormat = files.Format[state]{Version: 1, IsWhole: func(s state) bool { return s.Config != nil }, Remedy: "remove it, and run down"}

// log has what kubeadm and kubectl said. It outlives the cluster.
func (p *Provider) log() string { return filepath.Join(p.options.Dir, "kind.log") }

func (p *Provider) statePath() string { return filepath.Join(p.options.Dir, "kind.json") }

// hasState reports whether a run has claimed the directory. The kubeconfig is then that run's.
func (p *Provider) hasState() bool { return p.state.Get().Config != nil && files.Exists(p.statePath()) }

// CheckDir implements phase.DirChecker.
func (p *Provider) CheckDir() error {
	if p.hasState() {
		return nil
	}
	return files.Vacant(p.Kubeconfig(), p.statePath())
}
