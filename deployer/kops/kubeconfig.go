package kops

import (
	"cmp"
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

// shareKubeconfig gives a job's scripts the cluster where they look for it.
func (p *Provider) shareKubeconfig(events report.Sink) error {
	path := cmp.Or(p.state.Get().SharedKubeconfig, p.options.ExportKubeconfig)
	if path == "" && p.options.Kubetest2Defaults {
		if path = userconfig.Unused(); path == "" {
			events.Notef("kubectl's own kubeconfig is in use, so this cluster is only in %s; to add it, give --kubeconfig", p.Kubeconfig())
		}
	}
	if path == "" || path == p.Kubeconfig() {
		return nil
	}
	if err := p.state.Update(func(s *state) { s.SharedKubeconfig = path }); err != nil {
		return err
	}
	err := userconfig.Add(path, p.Kubeconfig())
	if err == nil || p.options.ExportKubeconfig != "" {
		return err
	}
	events.Warnf("the cluster is only in %s: %v", p.Kubeconfig(), err)
	return p.state.Update(func(s *state) { s.SharedKubeconfig = "" })
}

// removeKubeconfig also removes the lock that a killed kops leaves, which would fail every later write.
func removeKubeconfig(path string) error {
	return errors.Join(files.Remove(path), files.Remove(path+".lock"))
}
