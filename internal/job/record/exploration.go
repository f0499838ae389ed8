package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/phasegate/phasegate/internal/base/text"
)

// Exploration is what explore found out about a command.
type Exploration struct {
	// Runs is how many times the command was run.
	Runs     int       `json:"runs"`
	Findings []Finding `json:"findings"`
	Windows  []Window  `json:"windows"`
}

// Window is one that the command opens.
type Window struct {
	// Name is KIND/NAME, as --only takes it.
	Name    string  `json:"name"`
	Kind    string  `json:"kind"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
}

// Verdict is how the command fared in a window.
type Verdict string

// The verdicts.
const (
	Waited   Verdict = "waited"
	Unneeded Verdict = "unneeded"
	Lost     Verdict = "lost"
	// Folded is closed by the fix of another window's finding.
	Folded       Verdict = "folded"
	Inconclusive Verdict = "inconclusive"
	// Unopened never showed its symptom.
	Unopened Verdict = "unopened"
	Untried  Verdict = "untried"
)

// Status is that of the window as a test.
func (v Verdict) Status() Status {
	switch v {
	case Waited, Unneeded:
		return Passed
	case Lost, Inconclusive:
		return Failed
	}
	return Skipped
}

// Finding is a race.
type Finding struct {
	Window string `json:"window"`
	// Also are the windows that the fix closes too.
	Also []string `json:"also,omitempty"`
	// Request is the command's that lost. It is empty if none can be blamed.
	Request string `json:"request,omitempty"`
	Problem string `json:"problem"`
	// Fix and Again are shell commands: one to add before the request, and one that shows the race again.
	Fix   string `json:"fix"`
	Again string `json:"again"`
	// Unsplit says that one kubectl or Helm sent both that request and the write that it races with.
	Unsplit bool `json:"unsplit,omitempty"`
	// Output is the end of the command's.
	Output string `json:"output,omitempty"`
}

// Lines are the problem, and what to do about it.
func (f Finding) Lines() []string {
	lead := "before that request, add:"
	if f.Request == "" {
		lead = "after the write, add:"
	}
	lines := []string{f.Problem, fmt.Sprintf("%-25s  %s", lead, f.Fix)}
	if f.Unsplit {
		lines = append(lines, "one kubectl or helm sends both that request and what it races with: split it in two, or use phasegate apply")
	}
	if len(f.Also) > 0 {
		lines = append(lines, fmt.Sprintf("%-25s  %s", "which also closes:", summarize(f.Also)))
	}
	return append(lines, fmt.Sprintf("%-25s  %s", "to see it again:", f.Again))
}

func summarize(names []string) string {
	if len(names) <= 2 {
		return strings.Join(names, " and ")
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}

func (f Finding) String() string { return strings.Join(f.Lines(), "\n") }

// Count is how many windows have one of the verdicts.
func (e *Exploration) Count(verdicts ...Verdict) int {
	return len(slices.DeleteFunc(slices.Clone(e.Windows), func(w Window) bool { return !slices.Contains(verdicts, w.Verdict) }))
}

// Counts is the report's result in a few numbers.
func (r *Report) Counts() string {
	e := r.Exploration
	if e == nil {
		return r.Proofs.String()
	}
	opened := len(e.Windows) - e.Count(Unopened, Untried)
	return fmt.Sprintf("%s in %s, from %s", text.Count(len(e.Findings), "race"), text.Count(opened, "window"), text.Count(e.Runs, "run"))
}

func (e *Exploration) findings() []Finding {
	if e == nil {
		return nil
	}
	return e.Findings
}

func (e *Exploration) cases() (cases []Case) {
	if e == nil {
		return nil
	}
	for _, window := range e.Windows {
		added := Case{Class: "window", Name: window.Name, Outcome: Outcome{Status: window.Verdict.Status(), Error: window.Reason}}
		if i := slices.IndexFunc(e.Findings, func(f Finding) bool { return f.Window == window.Name }); i >= 0 {
			added.Error = e.Findings[i].String()
			added.Output = e.Findings[i].Output
		}
		cases = append(cases, added)
	}
	return cases
}

func (e *Exploration) markdown() string {
	if e == nil || len(e.Windows) == 0 {
		return ""
	}
	var page strings.Builder
	for _, finding := range e.Findings {
		fmt.Fprintf(&page, "#### %s\n\n", markdownText(finding.Window))
		// An indented block is code, whatever it holds.
		fmt.Fprintf(&page, "    %s\n\n", strings.ReplaceAll(text.Lines(finding.String()), "\n", "\n    "))
	}
	page.WriteString("| Window | Result | Why |\n| --- | --- | --- |\n")
	for _, window := range e.Windows {
		fmt.Fprintf(&page, "| %s | %s | %s |\n", markdownText(window.Name), window.Verdict, markdownText(window.Reason))
	}
	return page.String() + "\n"
}
