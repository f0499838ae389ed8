package races

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/text"
	held "github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/controlplane"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

// Script is a user's own command, to be run inside a race.
type Script struct {
	// Race is the name of the race to open. It is required.
	Race string
	// Argv is the command and its arguments. It is required.
	Argv []string
	// Window is how long the fault lasts, on each thing that the command installs.
	Window time.Duration
	// Dir is an empty folder for the cluster.
	Dir string
	// KubernetesVersion is the cluster's. Empty means the local provider's default.
	KubernetesVersion string
}

// scriptWindows are those of explore's windows that a race holds.
type scriptWindows struct {
	kind held.Kind
	// fault and onePod are passed on in the stage's options.
	fault  simulation.Fault
	onePod bool
}

// RunScript runs a command on a local cluster where a race's window opens on
// whatever it installs. The error is nil only if the window opened, the
// command passed, and none of its requests slipped past a webhook.
func RunScript(ctx context.Context, script Script, events report.Sink) (err error) {
	i, err := indexOf(script.Race)
	if err != nil {
		return err
	}
	windows := all[i].script
	if windows == nil {
		return fmt.Errorf("the race %s cannot be opened on a command", script.Race)
	}
	options := lab.Options{Dir: script.Dir, Replicas: 1, APIServerFlags: controlplane.InterceptorFlags}
	cluster, err := startLab(ctx, options, script.KubernetesVersion, events)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	stage, err := held.Begin(ctx, cluster.Local, held.Options{
		Dir: filepath.Join(string(cluster.Local.Dir), "script"), Fault: windows.fault, OnePod: windows.onePod, ReplicaLag: true,
		Choose: func(id held.ID, _ int) (held.ID, bool) { return id, id.Kind == windows.kind },
		Timer: &held.Timer{
			After:  script.Window,
			Opened: func(id held.ID) { events.Notef("the window opens on %s", id) },
			Closed: func(id held.ID) { events.Notef("the window closes on %s", id) },
		},
	})
	if err != nil {
		return err
	}
	failure := job.Command{Argv: script.Argv, Grace: job.DefaultGrace, Env: stage.Environ()}.Run(ctx, events)
	return errors.Join(failure, judge(script.Race, stage.End(), events))
}

// judge lists the command's writes and failed reads inside the windows. A gate's own probes are neither.
func judge(race string, outcome held.Outcome, events report.Sink) error {
	opened := slices.DeleteFunc(outcome.Windows, func(w *held.Report) bool { return !w.Held || !w.Shown })
	if len(opened) == 0 {
		return fmt.Errorf("the window never opened, so nothing was tested: the command installed nothing that %s applies to", race)
	}
	var lines, slipped []string
	repeats := map[string]int{}
	for _, request := range outcome.Requests {
		// Tools read an object to see whether to create it, so a 404 for one that has a name is no news.
		failedRead := request.Failed() && !request.IsFromGate() && (request.Name == "" || request.Code != http.StatusNotFound)
		inside := slices.ContainsFunc(opened, func(w *held.Report) bool { return slices.Contains(w.Inside, request) })
		if !inside || !request.IsWrite() && !failedRead {
			continue
		}
		line := describe(request)
		if request.IsWrite() && len(request.Skipped) > 0 {
			line += ", unchecked by " + strings.Join(request.Skipped, " and ")
			slipped = append(slipped, line)
		}
		repeats[line]++
		if repeats[line] == 1 {
			lines = append(lines, line)
		}
	}
	events.Notef("%s landed inside the window", text.Count(len(lines), "distinct request"))
	for _, line := range lines {
		events.Notef("  %d× %s", repeats[line], text.Line(line))
	}
	if len(slipped) > 0 {
		return fmt.Errorf("%s slipped through the window, first: %s", text.Count(len(slipped), "request"), slipped[0])
	}
	return nil
}

func describe(request *held.Request) string {
	target := request.Path
	if request.IsResourceRequest {
		target = path.Join(request.Resource, request.Namespace, request.Name, request.Subresource)
	}
	if request.Code == 0 {
		return fmt.Sprintf("%s %s: no answer", request.Verb, target)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s: %d %s", request.Verb, target, request.Code, request.Message))
}
