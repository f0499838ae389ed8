package eks

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// journalFormat is the version of eks.json. Every later release must still read it.
const journalFormat = 1

// record is eks.json: what was decided, and each creation from before its request is sent.
type record struct {
	// Format is the version of this file's layout.
	Format int    `json:"version"`
	Run    string `json:"run"`
	// Account and Region are where the run's resources are. They are empty until the options have been resolved.
	Account string `json:"account,omitempty"`
	Region  string `json:"region,omitempty"`
	// Tags are put on everything that the run makes.
	Tags eksaccount.Tags `json:"tags,omitempty"`

	// Version and the four fields after it are what the options resolved to, so that a resumed run makes the same choices.
	Version       string   `json:"kubernetesVersion,omitempty"`
	Addons        []addon  `json:"addons,omitempty"`
	Zones         []string `json:"zones,omitempty"`
	InstanceTypes []string `json:"instanceTypes,omitempty"`
	Image         image    `json:"image,omitzero"`
	// NodeZones are those of Zones that have the instance types. Empty means all.
	NodeZones []string `json:"nodeZones,omitempty"`
	// Identities is nil only in the file of a release that had none.
	Identities []identity `json:"identities,omitzero"`
	Upgrade    upgrade    `json:"upgrade,omitzero"`
	// NodeLogs is BUCKET/PATH of the folder for the nodes' logs. Empty collects none.
	NodeLogs string `json:"nodeLogs,omitempty"`

	// Subnets are the cluster's, and empty until the network is there.
	Subnets []string       `json:"subnets,omitempty"`
	Private privateNetwork `json:"private,omitzero"`
	// ClusterRole and NodeRole are ARNs, and empty until the roles are there.
	ClusterRole string `json:"clusterRole,omitempty"`
	NodeRole    string `json:"nodeRole,omitempty"`

	// Created has an entry for each resource whose creation has begun, by its kind and name.
	Created map[string]creation `json:"created,omitempty"`
}

// isFor reports whether it was resolved in this account and region.
func (r record) isFor(account *eksaccount.Account) bool {
	return r.Account == account.Caller.AccountID && r.Region == account.Region
}

func (r record) made(kind, name string) bool { return r.Created[keyOf(kind, name)].ID != "" }

// creation has no ID until a reply has come.
type creation struct {
	Kind string    `json:"kind"`
	ID   string    `json:"id,omitempty"`
	At   time.Time `json:"at"`
}

func keyOf(kind, name string) string { return kind + " " + name }

type journal struct {
	path, run string
	mu        sync.Mutex
}

// checkFormat refuses a later release's file, which read would take for a damaged one.
func (j *journal) checkFormat() error {
	encoded, _ := files.Read(j.path) // one that cannot be read is no later release's
	if err := files.Decode(encoded, journalFormat, &record{}); files.IsNewer(err) {
		return fmt.Errorf("%s: %w", j.path, err)
	}
	return nil
}

// read takes a file that is missing, damaged or another run's for an empty one. The tags remain, and they decide.
func (j *journal) read() record {
	var read record
	if encoded, err := files.Read(j.path); err != nil || json.Unmarshal(encoded, &read) != nil || read.Run != j.run {
		return record{}
	}
	return read
}

// exists reports whether a run has claimed the directory. The kubeconfig and the token are then that run's.
func (j *journal) exists() bool {
	encoded, _ := files.Read(j.path) // one that cannot be read shows nothing
	var read record
	return json.Unmarshal(encoded, &read) == nil && read.Format > 0 && read.Run != ""
}

// update returns once the change would survive a kill.
func (j *journal) update(change func(*record)) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	changed := record{Run: j.run}
	if read := j.read(); read.Run != "" {
		changed = read
	}
	if changed.Created == nil {
		changed.Created = map[string]creation{}
	}
	changed.Format = journalFormat
	change(&changed)
	encoded, err := json.MarshalIndent(changed, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(j.path), files.PrivateDir); err != nil {
		return err
	}
	return files.Write(j.path, append(encoded, '\n'), files.Private)
}

func (j *journal) remove() error { return files.Remove(j.path) }
