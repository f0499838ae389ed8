package kops

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/userconfig"
)

// Kubeconfig is DIR/kubeconfig. Its context has the cluster's name, as kops's testers expect.
func (p *Provider) Kubeconfig() string { return filepath.Join(p.options.Dir, "kubeconfig") }

func exportCommand(name, path string) []string {
	return []string{"export", "kubeconfig", "--name=" + name, "--admin=18h", "--kubeconfig=" + path}
}

// exportKubeconfig replaces the file in one step, since another phase may be reading it.
func (p *Provider) exportKubeconfig(ctx context.Context) error {
	fresh := p.path("kubeconfig")
	if err := removeKubeconfig(fresh); err != nil {
		return err
	}
	if _, err := p.kops().Output(ctx, exportCommand(p.state.Get().Name, fresh)...); err != nil {
		return err
	}
	if err := os.Rename(fresh, p.Kubeconfig()); err != nil {
		return err
	}
	if shared := p.state.Get().SharedKubeconfig; shared != "" {
		return userconfig.Add(shared, p.Kubeconfig())
	}
	return nil
}

func (p *Provider) shareKubeconfig(events report.Sink) error {
	return userconfig.Sharing{
		Runs: p.Kubeconfig(), Earlier: p.state.Get().SharedKubeconfig, Asked: p.options.ExportKubeconfig, ByDefault: p.options.Kubetest2Defaults,
		Remember: func(path string) error { return p.state.Update(func(s *state) { s.SharedKubeconfig = path }) },
	}.Share(events)
}

// removeKubeconfig also removes the lock that a killed kops leaves, which would fail every later write.
func removeKubeconfig(path string) error {
	return errors.Join(files.Remove(path), files.Remove(path+".lock"))
}
