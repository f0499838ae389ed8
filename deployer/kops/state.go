package kops

import (
	"cmp"
	"path/filepath"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
	"github.com/phasegate/phasegate/internal/cloud/kopsowner"
)

// state is what was decided once and must stay so, and what may have been made. Each thing is recorded before it exists.
type state struct {
	// Run is empty when nothing is known of the run.
	Run string `json:"run"`
	// Name is the cluster's, once it has been chosen.
	Name string `json:"name,omitempty"`
	// Store is the URL of kops's state store, once it has been chosen.
	Store string `json:"store,omitempty"`
	// Bucket is set when the store is ours.
	Bucket *kopsowner.Bucket `json:"bucket,omitempty"`
	// BucketPending is set while the bucket may still be on its way.
	BucketPending bool `json:"bucketPending,omitempty"`
	// Claimed is set before the spec is written, and Created after.
	Claimed bool `json:"claimed,omitempty"`
	Created bool `json:"created,omitempty"`
	// CreationTimestamp tells our cluster from a later one of its name.
	CreationTimestamp string `json:"creationTimestamp,omitempty"`
	// Nodes is the option that the cluster was made with, which a resumed run must repeat.
	Nodes int `json:"nodes,omitempty"`
	// BaseURL and UpgradeTo are what their markers said, since a marker moves.
	BaseURL   string `json:"baseURL,omitempty"`
	UpgradeTo string `json:"upgradeTo,omitempty"`
	// SSH is how to reach the machines.
	SSH sshAccess `json:"ssh"`
	// Groups are the cluster's instance groups. It is empty until they have been read from kops.
	Groups []kopscli.InstanceGroup `json:"groups,omitempty"`

	// Kubetest2Defaults is the option that the run began with.
	Kubetest2Defaults bool `json:"kubetest2Defaults,omitempty"`
	// Discovery and Staging are set when the run has such a bucket of its own.
	Discovery *ownBucket `json:"discovery,omitempty"`
	Staging   *ownBucket `json:"staging,omitempty"`
	// BuiltRelease is the URL of the Kubernetes that the run has built.
	BuiltRelease string `json:"builtRelease,omitempty"`
	// BinaryPath is the option that was last acted on, so that a change of it shows.
	BinaryPath string `json:"binaryPath,omitempty"`
	// KopsVersion is that of the program in use. It may be empty.
	KopsVersion string `json:"kopsVersion,omitempty"`
	// Next is the kops to upgrade with, once it has been fetched. NextInUse is set from the start of the upgrade.
	Next      *installed `json:"next,omitempty"`
	NextInUse bool       `json:"nextInUse,omitempty"`
	// SharedKubeconfig is a file of the user's that has the cluster in it too.
	SharedKubeconfig string `json:"sharedKubeconfig,omitempty"`
}

// path is in the folder that Down removes.
func (p *Provider) path(elements ...string) string {
	return filepath.Join(p.options.Dir, "kops-cluster", filepath.Join(elements...))
}

// program is the kops in use.
func (p *Provider) program() string {
	if p.state.Get().NextInUse {
		return p.nextProgram()
	}
	return p.path("bin", "kops")
}

func (p *Provider) nextProgram() string { return p.path("next", "kops") }

// CheckDir implements phase.DirChecker.
func (p *Provider) CheckDir() error {
	if files.Exists(p.path("state.json")) { // which New has read
		return nil
	}
	if files.Exists(p.program()) { // the state has been lost, or has yet to be saved
		return files.HoldsOnly(p.path(), "bin", "next", ownKey+"*", "kubeconfig*", valuesFile, manifestFile, markerFile, ".*.*")
	}
	if err := files.Vacant(p.Kubeconfig(), p.Kubeconfig()+".lock"); err != nil {
		return err
	}
	// A run that found no kops leaves an empty bin.
	return cmp.Or(files.HoldsOnly(p.path(), "bin"), files.HoldsOnly(p.path("bin"), ".kops.*"))
}

// log outlives the cluster.
func (p *Provider) log() string { return filepath.Join(p.options.Dir, "kops.log") }

var stateFormat = files.Format[state]{
	Version: 1, IsWhole: func(s state) bool { return s.Run != "" },
	Remedy: "remove it, and down will find the cluster by its labels",
}
