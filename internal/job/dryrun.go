package job

import (
	"context"
	"fmt"
	"strings"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
)

// DryRun checks all that Open does, and describes the job. It writes nothing and takes no lock or lease.
// If the job can be described but would not run here, it returns both the description and an error.
func DryRun(ctx context.Context, options Options) (string, error) {
	j, err := newJob(options)
	if err != nil {
		return "", err
	}
	j.dryRun = true
	resuming := j.dir.hasJournal()
	if resuming {
		if err := j.dir.read(); err != nil {
			return "", err
		}
	}
	if err := j.prepare(ctx, resuming); err != nil {
		return "", err
	}
	phases, err := phase.Until(j.phases, options.Until)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "phases on the %s provider:\n", j.dir.journal.Provider)
	for _, p := range phases {
		line := p.Name
		if len(p.Needs) > 0 {
			line += ", after " + strings.Join(p.Needs, " and ")
		}
		if j.dir.journal.Phases[p.Name].Covers(p) {
			line += " (done before)"
		}
		fmt.Fprintf(&out, "  %s\n", text.Line(line))
	}
	if wanted := j.lease.options; wanted.Type != "" {
		fmt.Fprintf(&out, "it would lease a %s from Boskos, shown below as %s\n", text.Line(wanted.Type), leasedName)
		j.lease.grant.Set(boskos.Lease{Name: leasedName})
	}
	if provider, ok := j.provider.(phase.Creator); ok && len(provider.Creates()) > 0 {
		out.WriteString("the whole cluster would be:\n")
		for _, resource := range provider.Creates() {
			fmt.Fprintf(&out, "  %s\n", text.Line(resource))
		}
	}
	if provider, ok := j.provider.(Rehearser); ok {
		if commands := provider.Commands(); len(commands) > 0 {
			out.WriteString("a whole run's commands would be, with capitals for what is not known yet:\n")
			for _, command := range commands {
				fmt.Fprintf(&out, "  %s\n", text.Printable(command))
			}
		}
	}
	if provider, ok := j.provider.(Blocker); ok {
		err = provider.Blockers()
	}
	out.WriteString("dry run: nothing was created\n")
	return out.String(), err
}

const leasedName = "LEASED"
