package window

import (
	"context"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
)

// Wait is a phasegate wait command.
type Wait struct {
	Targets                  []string
	Namespace, Selector, For string
	// Denied is a manifest that must be refused. Whoever prints the command saves it in a file.
	Denied []byte
}

func waitFor(targets ...string) Wait { return Wait{Targets: targets} }

// Line is the command for a shell. The file is where Denied has been saved.
func (w Wait) Line(file string) string {
	words := []string{"phasegate", "wait"}
	for _, flag := range [][2]string{{"--for", w.For}, {"-n", w.Namespace}, {"-l", w.Selector}} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	if w.Denied != nil {
		words = append(words, "--expect", "{file: \""+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(file)+"\", denied: true}")
	}
	return shellescape.QuoteCommand(append(words, w.Targets...))
}

func (w Wait) checks() []gate.Check {
	options := checks.Options{Namespace: w.Namespace, Selector: w.Selector}
	if w.For != "" {
		options.For = []string{w.For}
	}
	found, _ := checks.Targets(w.Targets, options) // the names and the selector are those of stored objects
	return found
}

// joined makes one command of those that differ only in their targets.
func joined(waits []Wait) []Wait {
	var merged []Wait
	for _, next := range waits {
		i := slices.IndexFunc(merged, func(w Wait) bool {
			return w.For == next.For && w.Namespace == next.Namespace && w.Selector == next.Selector && w.Denied == nil && next.Denied == nil
		})
		if i < 0 {
			merged = append(merged, next)
			continue
		}
		for _, target := range next.Targets {
			if !slices.Contains(merged[i].Targets, target) {
				merged[i].Targets = append(slices.Clone(merged[i].Targets), target)
			}
		}
	}
	return merged
}

// objectCheck holds when the object, as the apiserver serves it, is done.
func objectCheck[T any](of *object, done func(*T) bool) []gate.Check {
	return []gate.Check{{Name: of.String(), Observe: func(ctx context.Context, view *gate.View) gate.Observation {
		read, err := kube.Get[T](ctx, (*kube.View)(view), of.resource.In(of.Namespace), of.Name)
		if err != nil || !done(read) {
			return gate.NotYet("not yet")
		}
		return gate.Proven("done")
	}}}
}
