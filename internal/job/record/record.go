// Package record folds events into a report, and writes that as files.
package record

import (
	"encoding/json"
	"time"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/text"
)

// Version is the version of report.json and of -o json.
const Version = 1

// Status is how a run, a phase or a test stands.
type Status string

// The statuses.
const (
	Running Status = "running"
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Outcome is when something ran and how it ended.
type Outcome struct {
	Status  Status    `json:"status"`
	Error   string    `json:"error,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Seconds float64   `json:"seconds"`
}

// Report is all that a command saw.
type Report struct {
	Version int `json:"version"`
	// Run is the same for all commands on one cluster.
	Run string `json:"run,omitempty"`
	Outcome
	Proofs report.Proofs `json:"proofs"`
	// Gate is that of a command with no phases.
	Gate
	Phases   []*Phase `json:"phases,omitempty"`
	Lapses   []Wait   `json:"lapses,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Exploration is nil except in the report of explore.
	Exploration *Exploration `json:"exploration,omitempty"`
}

// Gate is a gate's checks, and what was waited for on the way.
type Gate struct {
	GateStarted time.Time `json:"gateStarted,omitzero"`
	GateSeconds float64   `json:"gateSeconds,omitempty"`
	Checks      []Check   `json:"checks,omitempty"`
	Waits       []Wait    `json:"waits,omitempty"`
}

// Phase is one phase, with the tests at its boundary.
type Phase struct {
	Name  string   `json:"name"`
	Needs []string `json:"needs,omitempty"`
	Outcome
	Gate
	Features []Feature `json:"features,omitempty"`
}

// Feature is one test at a boundary.
type Feature struct {
	Name string `json:"name"`
	Outcome
	Checks []Check `json:"checks,omitempty"`
}

// Check is a check's last observation.
type Check struct {
	Name     string     `json:"name"`
	State    string     `json:"state"`
	Proof    gate.Proof `json:"proof,omitempty"`
	Expected string     `json:"expected,omitempty"`
	Reason   string     `json:"reason"`
	// Cause is the fault of one object that lies behind the reason. Checks that it blocks have the same one.
	Cause    string   `json:"cause,omitempty"`
	Evidence []string `json:"evidence,omitempty"`
	Denied   bool     `json:"denied,omitempty"`
	// Refused is set for a check that holds with a proof that strict mode does not accept.
	Refused bool    `json:"refused,omitempty"`
	Seconds float64 `json:"seconds"`

	// subject is known only to the command that saw the check.
	subject gate.Subject
}

// Passed reports whether the check let its gate open.
func (c Check) Passed() bool { return c.State == gate.Holds.String() && !c.Refused }

// Verdict is one word: the proof of a check that passed, or else why it did not.
func (c Check) Verdict() string {
	switch {
	case c.Refused:
		return "refused"
	case c.Passed():
		return string(c.Proof)
	}
	return c.State
}

// Wait is a time during which a check did not hold, for one reason.
type Wait struct {
	Check  string `json:"check"`
	Reason string `json:"reason"`
	// LookedReady is set if a status field said ready meanwhile.
	LookedReady bool      `json:"lookedReady,omitempty"`
	Started     time.Time `json:"started"`
	Seconds     float64   `json:"seconds"`
}

// JSON encodes the report.
func (r *Report) JSON() ([]byte, error) {
	encoded, err := json.MarshalIndent(r, "", "  ")
	return append(text.DefuseJSON(encoded), '\n'), err
}

// Parse reads a report of this version or an earlier one.
func Parse(encoded []byte) (*Report, error) {
	parsed := &Report{}
	if err := files.Decode(encoded, Version, parsed); err != nil {
		return nil, err
	}
	return parsed, nil
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
