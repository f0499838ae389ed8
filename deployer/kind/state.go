package kind

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/phasegate/phasegate/internal/files"
)

// state is what may have been made. Each thing is recorded before it exists.
type state struct {
	// Config is nil when nothing is known of the run.
	Config *v1alpha4.Cluster `json:"config"`
	Nodes  int               `json:"nodes,omitempty"`
	Engine string            `json:"engine,omitempty"`
	// Claimed is set once the name is known to be free, and Started once the control plane has been set up.
	Claimed bool `json:"claimed,omitempty"`
	Started bool `json:"started,omitempty"`
	// Container is the id of the first control plane, which tells our cluster from a later one of its name.
	Container string `json:"container,omitempty"`
	// Joining are the workers that have begun to join, and Joined those that have finished.
	Joining []string `json:"joining,omitempty"`
	Joined  []string `json:"joined,omitempty"`
}

func (p *Provider) stateFile() string { return filepath.Join(p.options.Dir, "kind.json") }

// log has what kubeadm and kubectl said. It outlives the cluster.
func (p *Provider) log() string { return filepath.Join(p.options.Dir, "kind.log") }

func (p *Provider) load() error {
	encoded, err := os.ReadFile(p.stateFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if json.Unmarshal(encoded, &p.state) != nil || p.state.Config == nil {
		return fmt.Errorf("%s is damaged; remove it, and run down", p.stateFile())
	}
	return nil
}

func (p *Provider) saved() state {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *Provider) record(change func(*state)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.state)
	encoded, err := json.MarshalIndent(p.state, "", "  ")
	if err = errors.Join(err, os.MkdirAll(p.options.Dir, files.PrivateDir)); err != nil {
		return err
	}
	return files.Write(p.stateFile(), encoded, files.Private)
}
