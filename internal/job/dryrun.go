package job

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/text"
)

// creator is a provider that can say what it would create, without asking its cloud.
type creator interface {
	Creates() []string
}

// DryRun checks all that Open does, and describes the job. It writes nothing and takes no lock or lease.
func DryRun(ctx context.Context, options Options) (string, error) {
	j, err := newJob(options)
	if err != nil {
		return "", err
	}
	resuming := hasJournal(j.options.RunDir)
	if resuming {
		if j.journal, err = readJournal(j.options.RunDir); err != nil {
			return "", err
		}
	}
	if err := j.prepare(ctx, resuming); err != nil {
		return "", err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "phases on the %s provider:\n", j.journal.Provider)
	for _, p := range upTo(j.phases, options.Until) {
		line := p.Name
		if len(p.Needs) > 0 {
			line += ", after " + strings.Join(p.Needs, " and ")
		}
		if entry := j.journal.Phases[p.Name]; entry.Done && entry.Digest == p.Digest {
			line += " (done before)"
		}
		fmt.Fprintf(&out, "  %s\n", text.Line(line))
	}
	if provider, ok := j.provider.(creator); ok && len(provider.Creates()) > 0 {
		out.WriteString("the whole cluster would be:\n")
		for _, resource := range provider.Creates() {
			fmt.Fprintf(&out, "  %s\n", text.Line(resource))
		}
	}
	out.WriteString("dry run: nothing was created\n")
	return out.String(), nil
}

// upTo keeps the named phase and those that it needs, or with no name all.
func upTo(phases []phase.Phase, name string) []phase.Phase {
	needed := []string{name}
	for i := 0; i < len(needed) && name != ""; i++ {
		for _, need := range phases[slices.Index(namesOf(phases), needed[i])].Needs {
			if !slices.Contains(needed, need) {
				needed = append(needed, need)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(phases), func(p phase.Phase) bool { return name != "" && !slices.Contains(needed, p.Name) })
}
