package fakedocker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/template"

	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/internal/testing/fakeprogram"
)

func (e *Engine) docker(ctx context.Context, call fakeprogram.Call) (string, error) {
	switch {
	case len(call.Args) == 0 || call.Args[0] == "-v":
		return "Docker version 28.0.0, build fake\n", nil
	case e.Has(NoDaemon):
		return "", errors.New("failed to connect to the docker API; check that the daemon is running")
	}
	verb, args := call.Args[0], call.Args[1:]
	flags := pflag.NewFlagSet(verb, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	switch verb {
	case "run":
		return e.run(ctx, flags, args)
	case "exec":
		return e.exec(ctx, flags, args, call.Stdin)
	case "network":
		return e.network(args), nil
	}
	var format string
	if verb == "rm" || verb == "logs" {
		flags.BoolP("force", "f", false, "")
	} else {
		flags.StringVarP(&format, "format", "f", "", "")
	}
	filter := flags.String("filter", "", "")
	kind := flags.String("type", "", "")
	platform := flags.String("platform", "", "")
	flags.StringArray("change", nil, "")
	output := flags.StringP("output", "o", "", "")
	for _, name := range []string{"all", "quiet", "volumes"} {
		flags.BoolP(name, name[:1], false, "")
	}
	if err := flags.Parse(args); err != nil {
		return "", err
	}
	switch name := flags.Arg(0); {
	case verb == "info":
		return render(format, daemon{Driver: "overlay2", CgroupDriver: "systemd", CgroupVersion: "2"})
	case verb == "ps":
		return e.list(strings.TrimPrefix(*filter, "label=")), nil
	case verb == "rm" && e.Has(RemoveStopsShort):
		first := slices.DeleteFunc(flags.Args(), func(name string) bool { return !strings.HasSuffix(name, "-control-plane") })
		return "", errors.Join(e.removeContainers(first), errors.New("device or resource busy"))
	case verb == "rm":
		return "", e.removeContainers(flags.Args())
	case verb == "pull" && !strings.HasPrefix(strings.TrimPrefix(name, "docker.io/"), "kindest/"):
		return "", fmt.Errorf("pull access denied for %s", name)
	case verb == "pull":
		e.AddImage(name)
		return "", nil
	case verb == "save" || *kind == "image":
		return "", e.save(name, *output, *platform)
	case verb == "commit":
		return "", e.commit(ctx, name, flags.Arg(1))
	case verb == "rmi":
		return "", e.removeImage(name)
	case verb == "cp":
		return "", e.copyIn(name, flags.Arg(1))
	}
	return e.describe(verb, flags.Arg(0), format)
}

type daemon struct {
	Driver, CgroupDriver, CgroupVersion string
	SecurityOptions                     []string
	DriverStatus                        [][]string
}

// render is docker's --format.
func render(format string, value any) (string, error) {
	toJSON := func(value any) (string, error) {
		encoded, err := json.Marshal(value)
		return string(encoded), err
	}
	if format == "" {
		format = "{{json .}}"
	}
	parsed, err := template.New("").Funcs(template.FuncMap{"json": toJSON}).Parse(format + "\n")
	if err != nil {
		return "", err
	}
	var output strings.Builder
	err = parsed.Execute(&output, value)
	return output.String(), err
}

func (e *Engine) network(args []string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case args[0] == "create":
		e.hasNetwork = true
	case args[0] == "ls" && e.hasNetwork:
		return "0123456789ab\n"
	case args[0] == "inspect" && args[1] == "bridge":
		return "1500\n"
	case args[0] == "inspect":
		return "172.18.0.0/16\n"
	}
	return ""
}

func (e *Engine) list(label string) (lines string) {
	key, value, _ := strings.Cut(label, "=")
	for _, name := range e.Containers() {
		if found, err := e.container(name); err == nil && found.Config.Labels[key] == value {
			lines += name + "\n"
		}
	}
	return lines
}

func (e *Engine) describe(verb, name, format string) (string, error) {
	found, err := e.container(name)
	switch {
	case err != nil:
		return "", err
	case verb == "inspect":
		return render(format, found.inspection)
	case verb == "logs":
		return "[  OK  ] Reached target multi-user.target - Multi-User System.\n", nil
	case verb == "port" && found.listener != nil:
		return found.listener.Addr().String() + "\n", nil
	}
	return "", fmt.Errorf("the fake has no docker %s for %s", verb, name)
}
