package fakekops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/phasegate/phasegate/internal/testing/fakeprogram"
)

// command is one run of kops.
type command struct {
	*Cloud
	fakeprogram.Call
	flags          *pflag.FlagSet
	version        *version.Version
	at             location
	stdout, stderr bytes.Buffer
}

// Each defines its flags, and returns what to do once they are parsed.
var commands = map[string]func(*command) func(context.Context) error{
	"version":                (*command).printVersion,
	"create cluster":         (*command).create,
	"create":                 (*command).createFromFile,
	"edit instancegroup":     (*command).editGroup,
	"toolbox template":       (*command).template,
	"reconcile cluster":      (*command).reconcile,
	"edit cluster":           (*command).edit,
	"get clusters":           (*command).getClusters,
	"get instancegroups":     (*command).getGroups,
	"update cluster":         (*command).update,
	"export kubeconfig":      (*command).export,
	"validate cluster":       (*command).validate,
	"rolling-update cluster": (*command).rollingUpdate,
	"toolbox dump":           (*command).dump,
	"delete cluster":         (*command).delete,
	// No real kops has this one. It lets a plan break the cluster between phases.
	"fake stop-apiserver": func(c *command) func(context.Context) error {
		return func(context.Context) error { c.StopAPIServers(); return nil }
	},
}

var aliases = map[string]string{
	"get cluster": "get clusters", "get ig": "get instancegroups", "get instancegroup": "get instancegroups",
	"edit ig": "edit instancegroup", "export kubecfg": "export kubeconfig",
}

// versionVariable makes one program a kops of another version than the cloud's.
const versionVariable = "FAKE_KOPS_VERSION"

func (c *Cloud) answer(ctx context.Context, call fakeprogram.Call) fakeprogram.Result {
	run := &command{Cloud: c, Call: call, flags: pflag.NewFlagSet("kops", pflag.ContinueOnError)}
	var err error
	c.mu.Lock()
	run.version, err = version.ParseSemantic(cmp.Or(call.Getenv(versionVariable), c.version))
	c.mu.Unlock()
	if err == nil {
		err = run.run(ctx)
	}
	code := 0
	if err != nil {
		code = 1
		fmt.Fprintf(&run.stderr, "Error: %v\n", err)
	}
	return fakeprogram.Result{Stdout: run.stdout.Bytes(), Stderr: run.stderr.Bytes(), Code: code}
}

func (c *command) run(ctx context.Context) error {
	words := min(2, len(c.Args))
	if words == 2 && strings.HasPrefix(c.Args[1], "-") {
		words = 1
	}
	verb := strings.Join(c.Args[:words], " ")
	verb = cmp.Or(aliases[verb], verb)
	if commands[verb] == nil {
		return fmt.Errorf("unknown command %q for \"kops\"", verb)
	}
	c.flags.SetOutput(io.Discard)
	c.flags.StringVar(&c.at.name, "name", c.Getenv("KOPS_CLUSTER_NAME"), "")
	c.flags.StringVar(&c.at.store, "state", c.Getenv("KOPS_STATE_STORE"), "")
	act := commands[verb](c)
	if err := c.flags.Parse(c.Args[words:]); err != nil {
		return err
	}
	if c.flags.NArg() > 0 && verb != "edit instancegroup" {
		if c.at.name != "" {
			return errors.New("cannot mix --name for cluster with positional arguments")
		}
		c.at.name = c.flags.Arg(0)
	}
	if config, err := clientcmd.LoadFromFile(c.kubeconfigPath()); err == nil && verb != "get clusters" && verb != "delete cluster" {
		c.at.name = cmp.Or(c.at.name, config.CurrentContext)
	}
	if verb == "version" || verb == "toolbox template" || strings.HasPrefix(verb, "fake") {
		return act(ctx)
	}
	if c.at.store == "" {
		//nolint:staticcheck // these are the words of kops
		return errors.New("State Store: Required value: Please set the --state flag or export KOPS_STATE_STORE")
	} else if c.at.name == "" && verb != "get clusters" {
		return errors.New("--name is required")
	} else if err := c.openStore(); err != nil {
		return err
	}
	return act(ctx)
}

func (c *command) openStore() error {
	switch {
	case strings.HasPrefix(c.at.store, "azureblob://") && c.Getenv("AZURE_STORAGE_ACCOUNT") != "" && c.since("1.35.2"):
		return errors.New("unset AZURE_STORAGE_ACCOUNT; the storage account belongs in the URL")
	case strings.HasPrefix(c.at.store, "gs://") && !c.Storage.Exists(c.at.store):
		return errors.New("error reading state store: storage: bucket doesn't exist")
	}
	return c.s3.use(c.at.store, func(map[string]bool) {})
}

func (c *command) printVersion() func(context.Context) error {
	short := c.flags.Bool("short", false, "")
	return func(context.Context) error {
		if !*short {
			c.stdout.WriteString("Client version: ")
		}
		c.say("%s", c.version)
		return nil
	}
}

func (c *command) say(format string, args ...any) { fmt.Fprintf(&c.stdout, format+"\n", args...) }

func (c *command) warn(format string, args ...any) {
	fmt.Fprintf(&c.stderr, "W%s   1 kops.go:1] %s\n", time.Now().Format("0102 15:04:05.000000"), fmt.Sprintf(format, args...))
}

func (c *command) since(release string) bool {
	return version.MustParseGeneric(c.version.String()).AtLeast(version.MustParseGeneric(release))
}

// accept defines flags that change nothing here.
func (c *command) accept(names ...string) {
	for _, name := range names {
		c.flags.StringArray(name, nil, "")
	}
}

// acceptAPIFlags defines those of the commands that reach the cluster.
func (c *command) acceptAPIFlags() {
	if c.since("1.32.1") {
		c.accept("api-server")
	}
	if c.since("1.34.0") {
		c.flags.Bool("use-kubeconfig", false, "")
	}
}

func (c *command) cluster() (*cluster, error) {
	if found := c.all()[c.at]; found != nil {
		return found, nil
	}
	return nil, fmt.Errorf("error reading cluster configuration: Cluster.kops.k8s.io %q not found", c.at.name)
}

// onCluster is for the commands that need the cluster to be in the store.
func (c *command) onCluster(act func(context.Context, *cluster) error) func(context.Context) error {
	return func(ctx context.Context) error {
		found, err := c.cluster()
		if err != nil {
			return err
		}
		return act(ctx, found)
	}
}

func (c *command) kubeconfigPath() string {
	return cmp.Or(c.Getenv("KUBECONFIG"), filepath.Join(c.Getenv("HOME"), ".kube", "config"))
}
