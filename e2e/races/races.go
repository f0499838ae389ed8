// Package races holds each readiness window open on purpose, against a real
// apiserver. A race's naive arm does what people do today and must go wrong;
// its gated arm must stay shut, then open, and then succeed.
package races

import (
	"fmt"
	"slices"
	"strings"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/lab"
)

// Race describes one race.
type Race struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	// Upstream is the URL of the report or the fix that it comes from.
	Upstream string `json:"upstream"`
	// NeedsLocal says why it runs only on a local cluster. It is empty for one that needs only the API.
	NeedsLocal string `json:"needsLocal,omitempty"`
	// TakesScript says that RunScript can open its window on a user's own command.
	TakesScript bool `json:"takesScript"`
}

type race struct {
	Race
	// open stages the fault. Each arm has a bench and a window of its own.
	open func(b *lab.Bench, naive bool) window
	// script, if set, says which windows to hold on whatever a command installs.
	script *scriptWindows
}

// window is a fault that is being held open.
type window struct {
	// through is the route that the checks and the request take. The zero value is the whole cluster.
	through gate.Cluster
	// naive is what people check today. It holds although the window is open.
	naive gate.Check
	// gate must stay shut, saying reason.
	gate   []gate.Check
	reason string
	// request is the user's next one. In the window it fails, saying symptom.
	request func() error
	symptom string
	// hang, if set, shows the opposite fault, a naive wait that can never end, and describes it.
	hang  func() string
	close func()
}

var all = []race{
	apiserverNotAnswering, validateBeforeWorkers, crdSyncAfterRestart, crdReplicaLag, crdNotCollected,
	webhookNotServing, webhookFailOpen, webhookServiceMissing, webhookStaleCA, webhookOneBadReplica,
	firstPodRunning, statusUndefined, statusStale, conversionNotServing, apiserviceUnavailable,
	defaultServiceAccount, addonBeforeNodes, controllersHeld,
}

// Why a race needs a local cluster.
const (
	needsEtcd    = "it holds an apiserver's connection to etcd"
	needsPods    = "it controls when pods start and what answers behind them"
	needsNodes   = "it adds and removes nodes"
	needsStopped = "it stops the controller manager"
)

// List describes every race.
func List() []Race {
	var list []Race
	for _, r := range all {
		r.TakesScript = r.script != nil
		list = append(list, r.Race)
	}
	return list
}

// Find returns the races of those names, or with no names all.
func Find(names ...string) ([]Race, error) {
	if len(names) == 0 {
		return List(), nil
	}
	var found []Race
	for _, name := range names {
		i, err := indexOf(name)
		if err != nil {
			return nil, err
		} else if !slices.Contains(found, List()[i]) {
			found = append(found, List()[i])
		}
	}
	return found, nil
}

func indexOf(name string) (int, error) {
	var known []string
	for i, r := range all {
		known = append(known, r.Name)
		if r.Name == name {
			return i, nil
		}
	}
	return 0, fmt.Errorf("there is no race named %q%s", name, text.Suggest(name, known))
}

// timeline takes the lines that tell an arm's story.
type timeline func(format string, args ...any)

func (r race) stage(b *lab.Bench, naive bool, tell timeline) window {
	w := r.open(b, naive)
	if w.through.Config == nil {
		w.through = b.Cluster
	}
	tell("the window is open")
	return w
}

func (r race) naiveArm(b *lab.Bench, tell timeline) {
	w := r.stage(b, true, tell)
	b.Watch(w.through, w.naive).Opens()
	tell("%s says ready", w.naive.Name)
	err := w.request()
	if err == nil || !strings.Contains(err.Error(), w.symptom) {
		b.Failf("not reproduced: the next request should fail with %q, but got: %v", w.symptom, err)
	}
	tell("the next request fails: %v", err)
	if w.hang != nil {
		tell("%s", w.hang())
	}
}

func (r race) gatedArm(b *lab.Bench, tell timeline) {
	w := r.stage(b, false, tell)
	waiting := b.Watch(w.through, w.gate...)
	b.Watch(w.through, w.naive).Opens()
	shut := waiting.StaysShut(w.reason)
	tell("the gate stays shut: %s: %s", shut.Name, shut.Reason)
	w.close()
	tell("the window closes")
	waiting.Opens()
	tell("the gate opens")
	if err := w.request(); err != nil {
		b.Failf("the gate opened, but the next request failed: %w", err)
	}
	tell("the next request succeeds")
}
