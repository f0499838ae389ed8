package kops

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// createArgs are arguments of kops create cluster.
type createArgs []string

// take returns the values of a flag, written with = or as the next word, and the other arguments.
func (a createArgs) take(flag string) (values []string, rest createArgs) {
	for i := 0; i < len(a); i++ {
		name, value, joined := strings.Cut(a[i], "=")
		switch {
		case name != "--"+flag:
			rest = append(rest, a[i])
		case !joined && i+1 < len(a):
			i++
			values = append(values, a[i])
		default:
			values = append(values, value)
		}
	}
	return values, rest
}

// renamed returns the arguments with a flag under another name.
func (a createArgs) renamed(flag, name string) createArgs {
	values, rest := a.take(flag)
	for _, value := range values {
		rest = append(rest, "--"+name+"="+value)
	}
	return rest
}

func (a createArgs) has(flags ...string) bool {
	return slices.ContainsFunc(a, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return strings.HasPrefix(name, "--") && slices.Contains(flags, name[2:])
	})
}

// value is the last one given, as it is for kops.
func (a createArgs) value(flag string) string {
	if values, _ := a.take(flag); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// list joins the values of a flag that takes a list, and may be repeated.
func (a createArgs) list(flag string) string {
	values, _ := a.take(flag)
	return strings.Join(values, ",")
}

func (a createArgs) check(o Options) error {
	const split = "the control plane could not be brought up before the nodes"
	var errs []error
	for _, rule := range []struct {
		flag    string
		applies bool
		why     string
	}{
		{"yes", true, split}, {"dry-run", true, split}, {"target", true, split},
		{"name", true, "use --cluster-name"},
		{"state", true, "set KOPS_STATE_STORE"},
		{"ssh-public-key", true, "give it to phasegate itself"},
		{"cloud", a.value("cloud") != o.CloudProvider, "it differs from --cloud-provider"},
		{"node-count", o.Nodes != 0, "--nodes is given too"},
	} {
		if rule.applies && a.has(rule.flag) {
			errs = append(errs, fmt.Errorf("--create-args cannot have --%s: %s", rule.flag, rule.why))
		}
	}
	if slices.ContainsFunc(a, func(arg string) bool { return strings.HasPrefix(arg, "-y") }) {
		errs = append(errs, fmt.Errorf("--create-args cannot have -y: %s", split))
	}
	return errors.Join(errs...)
}

// leavesOutCNI is true when no node can be ready until the user installs a network.
func (a createArgs) leavesOutCNI() bool {
	return slices.Contains([]string{"cni", "external"}, a.value("networking"))
}
