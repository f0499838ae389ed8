// Command fakeaws is the program behind hack/fake-aws.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/local/assets"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
)

func main() {
	klog.SetLogger(logr.Discard())
	behaviour := fakeaws.Awkward
	denied := pflag.StringSlice("deny", nil, "refuse these `ACTIONS`, such as ec2:DeleteSubnet")
	pflag.StringVar(&behaviour.BreakEndpointAt, "break-endpoint-at", "",
		"make the clusters answer 503 from this `ACTION` on, such as eks:CreateAddon")
	pflag.BoolVar(&behaviour.NodesNeverJoin, "nodes-never-join", false, "keep instances from becoming nodes")
	pflag.DurationVar(&behaviour.JoinTimeout, "join-timeout", behaviour.JoinTimeout, "how long until a node group with no ready nodes fails")
	pflag.DurationVar(&behaviour.RecoveryLag, "recovery-lag", behaviour.RecoveryLag,
		"how long an add-on stays DEGRADED after its pods are ready")
	pflag.BoolVar(&behaviour.CallerInVPC, "caller-in-vpc", false, "drop connections to a cluster whose security group does not admit its VPC")
	pflag.BoolVar(&behaviour.UpgradeBlocked, "upgrade-blocked", false, "refuse or fail each upgrade that is not forced")
	pflag.BoolVar(&behaviour.NATFails, "nat-fails", false, "make each NAT gateway fail")
	pflag.DurationVar(&behaviour.IdentityLag, "identity-lag", behaviour.IdentityLag, "how long an association takes to reach the webhook")
	pflag.DurationVar(&behaviour.SigningLag, "signing-lag", behaviour.SigningLag, "how long a new kubelet has no serving certificate")
	pflag.DurationVar(&behaviour.VersionLag, "version-lag", behaviour.VersionLag, "how long old apiservers and nodes outlast an upgrade")
	pflag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: hack/fake-aws [flags] COMMAND...\n%s", pflag.CommandLine.FlagUsages())
	}
	pflag.SetInterspersed(false)
	if pflag.Parse(); pflag.NArg() == 0 {
		pflag.Usage()
		os.Exit(2)
	}
	code, err := run(context.Background(), behaviour, *denied, pflag.Args())
	if err != nil {
		say("%v", err)
		code = max(code, 1)
	}
	os.Exit(code)
}

func say(format string, args ...any) { fmt.Fprintf(os.Stderr, "fake-aws: "+format+"\n", args...) }

func run(ctx context.Context, behaviour fakeaws.Behaviour, denied, argv []string) (code int, err error) {
	programs, err := assets.Find(ctx, "", func(line string) { say("%s", line) })
	if err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp("", "fake-aws-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	moto, err := fakeaws.StartMoto(ctx, dir)
	if err != nil {
		return 0, err
	}
	defer moto.Close()
	account, err := fakeaws.Start(fakeaws.Config{Moto: moto, Dir: dir, Programs: programs, APIServers: 2, Behaviour: behaviour})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(append(account.Close(), err)...) }()
	account.Deny(denied...)
	before, err := account.Inventory(ctx)
	if err != nil {
		return 0, err
	}
	code, err = runCommand(argv, account.Env())
	if err != nil {
		return code, err
	}
	after, err := account.Inventory(ctx)
	if left := fakeaws.Without(after, before); len(left) > 0 {
		say("left in the account, which now ends:\n  %s", strings.Join(left, "\n  "))
	} else if err == nil {
		say("nothing is left in the account")
	}
	return code, err
}

// runCommand leaves the command in our process group, so that it can be a shell, and outlives it, so that it can tear down.
func runCommand(argv, env []string) (int, error) {
	command := exec.Command(argv[0], argv[1:]...)
	command.Env = append(os.Environ(), env...)
	command.Stdin = os.Stdin
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	if err := command.Start(); err != nil {
		return 127, err
	}
	go func() {
		for received := range signals {
			_ = command.Process.Signal(received) // it may have just exited
		}
	}()
	err := command.Wait()
	if code, exited := process.ExitCode(err); exited {
		return code, nil
	}
	return 0, err
}
