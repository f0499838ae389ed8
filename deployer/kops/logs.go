package kops

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/phasegate/phasegate/internal/base/files"
)

// DumpLogs saves what kops has said, the specs, and the machines' logs. The quickest come first, since an aborted job has only seconds.
func (p *Provider) DumpLogs(ctx context.Context, dir string) error {
	saved := p.state.Get()
	if _, err := os.Stat(p.log()); err != nil {
		return nil // kops has never run
	}
	if err := files.Copy(p.log(), filepath.Join(dir, "kops.log")); err != nil || !saved.Created {
		return err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	kops := p.kops()
	kops.Log = ""
	save := func(file string, args ...string) error {
		output, err := kops.Output(ctx, append(args, p.nameFlag())...)
		if len(output) == 0 {
			return err
		}
		return errors.Join(err, files.Write(filepath.Join(dir, file), output, files.Public))
	}
	// The objects stay out: pod specs and annotations hold secrets, and artifacts may be public.
	dump := []string{"toolbox", "dump", "--k8s-resources=false"}
	err = errors.Join(
		save("cluster.yaml", "get", "clusters", "--output=yaml"),
		save("instancegroups.yaml", "get", "instancegroups", "--output=yaml"),
		// With --dir it would print this only after it has been to every machine.
		save("toolbox-dump.yaml", dump...),
	)
	if saved.SSH.PrivateKey == "" {
		return err
	}
	err = errors.Join(err, p.learnSSHUser(ctx, kops))
	_, machinesErr := kops.Output(ctx, append(dump, p.machineLogFlags(dir)...)...)
	return errors.Join(err, machinesErr)
}

func (p *Provider) machineLogFlags(dir string) []string {
	o := p.options
	access := p.state.Get().SSH
	flags := []string{p.nameFlag(), "--dir=" + dir, "--private-key=" + access.PrivateKey}
	if access.User != "" {
		flags = append(flags, "--ssh-user="+access.User)
	}
	if o.MaxNodesToDump > 0 {
		flags = append(flags, "--max-nodes="+strconv.Itoa(o.MaxNodesToDump))
	}
	if o.NodeDumpTimeout > 0 && p.kops().Since(firstWithDumpTimeout) {
		flags = append(flags, "--node-dump-timeout="+o.NodeDumpTimeout.String())
	}
	return flags
}

// LogsTime is how long DumpLogs may spend on the machines within the limits that it was given, if it was given any.
func (p *Provider) LogsTime() time.Duration {
	o := p.options
	if o.MaxNodesToDump == 0 && o.NodeDumpTimeout == 0 {
		return 0
	}
	const kopsOwn = time.Minute
	machines := cmp.Or(o.MaxNodesToDump, o.Nodes, defaultNodes) + max(o.ControlPlaneCount, 1)
	return min(time.Duration(machines)*cmp.Or(o.NodeDumpTimeout, kopsOwn), time.Hour)
}
