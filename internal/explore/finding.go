package explore

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/job/record"
)

type finding struct {
	record.Finding
	id    window.ID
	needs []window.ID
}

// judgeLoss is for a trial that failed with one window held.
func (e *explorer) judgeLoss(ctx context.Context, tried *trial, id window.ID) error {
	lost := tried.Window(id)
	if lost == nil || lost.Spoiled == nil {
		if err := e.requirePassingAgain(ctx); err != nil {
			return err
		}
	}
	untouched := lost != nil && lost.Blamed() == nil
	switch {
	case tried.stalled(), untouched && tried.Awaiting != "":
		e.giveUp(id, tried, whyStuck(tried, lost))
	case lost == nil || untouched && !lost.Shown:
		e.giveUp(id, tried, fmt.Sprintf("the command failed although the window had not opened: %v", tried.failure))
	default:
		e.Events.Notef("run %d lost %s%s", tried.number, id, text.Quote(tried.output))
		return e.addFinding(lost, tried)
	}
	return nil
}

func whyStuck(tried *trial, lost *window.Report) string {
	reason := "the command did not go on, and sent no request that waits for this"
	if tried.Awaiting != "" {
		reason = "the command kept sending " + tried.Awaiting + ", which is not known to wait for this"
	}
	if lost != nil && len(lost.Advice) > 0 && lost.Advice[0].Denied == nil {
		reason += "; a wait that would count is: " + lost.Advice[0].Line("")
	}
	return reason
}

func (e *explorer) giveUp(id window.ID, tried *trial, reason string) {
	e.Events.Notef("%s is inconclusive%s", id, text.Quote(tried.output))
	e.verdicts[id] = verdict{record.Inconclusive, reason}
}

// requirePassingAgain keeps a command that can be run only once from losing every window.
func (e *explorer) requirePassingAgain(ctx context.Context) error {
	if e.passesAgain {
		return nil
	}
	control, err := e.try(ctx, nil)
	if err != nil {
		return err
	} else if control.failure != nil {
		return fmt.Errorf("the command fails when it is run again with nothing held back, so the cause is no window: %w", control.failureWithOutput())
	}
	e.passesAgain = true
	return nil
}

func (e *explorer) addFinding(lost *window.Report, tried *trial) (err error) {
	only := lost.ID.String()
	if lost.Renamed {
		only = string(lost.ID.Kind) // its name will be another next time
	}
	found := &finding{id: lost.ID, needs: lost.Needs, Finding: record.Finding{Window: lost.ID.String(), Again: e.Again(only), Output: tried.output}}
	if blamed := lost.Blamed(); blamed != nil {
		found.Request = blamed.String()
	}
	found.Problem = lost.Problem()
	found.Unsplit = lost.Unsplit
	if found.Fix, err = e.fixFor(lost); err != nil {
		return err
	}
	e.verdicts[lost.ID] = verdict{record.Lost, found.Problem}
	for _, earlier := range e.findings {
		if earlier.sharesCause(found) {
			e.foldInto(earlier, found.id)
			return nil
		}
	}
	e.findings = slices.DeleteFunc(e.findings, func(earlier *finding) bool {
		if !found.sharesCause(earlier) {
			return false
		}
		found.Also = append(found.Also, earlier.Also...)
		e.foldInto(found, earlier.id)
		return true
	})
	e.findings = append(e.findings, found)
	return nil
}

// sharesCause reports whether this finding's fix would mend the other too.
func (f *finding) sharesCause(other *finding) bool {
	return f.Request == other.Request && (f.Fix == other.Fix || slices.Contains(f.needs, other.id))
}

// fixFor saves the manifest that a wait needs among the artifacts.
func (e *explorer) fixFor(lost *window.Report) (string, error) {
	var commands []string
	for _, wait := range lost.Advice {
		file := filepath.Join(e.Artifacts, "denied-by-"+lost.ID.Name+".yaml")
		if wait.Denied != nil {
			if err := files.Write(file, wait.Denied, files.Public); err != nil {
				return "", err
			}
		}
		commands = append(commands, wait.Line(file))
	}
	return strings.Join(commands, " && "), nil
}
