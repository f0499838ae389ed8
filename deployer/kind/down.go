package kind

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/files"
)

// DumpLogs saves what kind export logs does, the load balancer's log, and what kubeadm said. It needs no apiserver.
func (p *Provider) DumpLogs(ctx context.Context, dir string) error {
	if !p.state.Get().Claimed {
		return nil
	}
	var err error
	if _, missing := os.Stat(p.log()); missing == nil {
		err = files.Copy(p.log(), filepath.Join(dir, "kind.log"))
	}
	found, listErr := p.containers(ctx)
	if listErr != nil || !found.isOurs(p.state.Get()) {
		return errors.Join(err, listErr)
	}
	return errors.Join(err, untilDone(ctx, func() error {
		err := found.engine.library().CollectLogs(p.config.Name, dir)
		for _, balancer := range found.balancers {
			var log bytes.Buffer
			err = errors.Join(err, balancer.SerialLogs(&log), files.Write(filepath.Join(dir, balancer.String()+".log"), log.Bytes(), files.Public))
		}
		return err
	}))
}

// Down removes the containers that this run made. The engine's kind network stays, as it does with kind.
func (p *Provider) Down(ctx context.Context, events report.Sink) error {
	if saved := p.state.Get(); saved.Claimed || saved.Config == nil {
		found, err := p.containers(ctx)
		lost, exists := saved.Config == nil, len(found.all()) > 0
		switch {
		case err != nil && !saved.Claimed:
			return err
		case saved.Claimed && !saved.Started, lost && p.ownName, err == nil && found.isOurs(saved):
			if found.engine != "" {
				err = p.remove(ctx, events, found.engine)
			}
		case lost && exists:
			return fmt.Errorf("nothing shows that this run made the kind cluster %s; if it did: kind delete cluster --name %[1]s", p.config.Name)
		case err == nil && exists:
			events.Warnf("the kind cluster %s is no longer this run's, so it stays", p.config.Name)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(files.Remove(p.Kubeconfig()), p.state.Remove(state{Config: p.config}))
}

// remove also takes the containers that a Create which was left behind goes on to start.
func (p *Provider) remove(ctx context.Context, events report.Sink, runner engine) error {
	return untilDone(ctx, func() error {
		library := runner.library()
		_ = library.Delete(p.config.Name, p.Kubeconfig()) // this hurries such a Create to its end, and is repeated below
		if !p.creating.TryLock() {
			events.Notef("waiting for the containers that are still starting")
			p.creating.Lock()
		}
		defer p.creating.Unlock()
		left, err := library.ListNodes(p.config.Name)
		if err == nil && len(left) > 0 {
			err = library.Delete(p.config.Name, p.Kubeconfig())
		}
		if err != nil {
			return fmt.Errorf("the kind cluster %s may be left: %w", p.config.Name, withOutput(err))
		}
		return nil
	})
}
