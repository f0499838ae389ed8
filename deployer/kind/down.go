package kind

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"sigs.k8s.io/kind/pkg/cluster/nodes"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/userconfig"
	"github.com/phasegate/phasegate/internal/kube"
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

// Down removes the containers that this run made, and an image that it built under a tag of its own. The engine's kind network stays, as it does with kind.
func (p *Provider) Down(ctx context.Context, events report.Sink) error {
	if saved := p.state.Get(); saved.Claimed || saved.Config == nil {
		found, err := p.containers(ctx)
		lost := saved.Config == nil
		exists := len(found.all()) > 0
		switch {
		case err != nil && !saved.Claimed:
			return err
		case saved.Claimed && saved.Container == "", lost && p.ownName, err == nil && found.isOurs(saved):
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
	if err := p.removeBuilt(ctx); err != nil || !p.hasState() {
		return err
	}
	if shared := p.state.Get().SharedKubeconfig; shared != "" {
		if err := userconfig.Remove(shared, "kind-"+p.config.Name); err != nil {
			events.Warnf("the cluster is gone, but its context is left: %v", err)
		}
	}
	return errors.Join(files.Remove(p.Kubeconfig()), p.state.Remove(state{Config: p.config}))
}

// settleTime is how long no container must appear before none is taken to be on its way. Nothing tells of that:
// kind's docker run outlives both a failed Create and this process, and a daemon may finish what a dead client asked for.
const settleTime = 10 * time.Second

// remove also takes the containers that an unfinished Create goes on to start.
func (p *Provider) remove(ctx context.Context, events report.Sink, runner engine) error {
	saved := p.state.Get()
	if saved.Started {
		_ = p.state.Update(func(s *state) { s.Started = false }) // a full disk must not stop a teardown
	}
	library := runner.library()
	seen := map[string]bool{}
	sweep := func() (found bool, err error) {
		listed, err := answerOf(ctx, func() ([]nodes.Node, error) { return library.ListNodes(p.config.Name) })
		if err != nil || len(listed) == 0 {
			return false, err
		}
		for _, container := range listed {
			seen[container.String()] = true
		}
		_, err = answerOf(ctx, func() (struct{}, error) { return struct{}{}, library.Delete(p.config.Name, p.Kubeconfig()) })
		return true, err
	}
	// Create starts each container once. With no state, their number is not known.
	moreMayCome := func() bool {
		return saved.Config == nil || (saved.Creating && len(seen) < containerCount(saved.Config))
	}
	sayWaiting := sync.OnceFunc(func() { events.Notef("waiting for any containers that are still starting") })
	return untilDone(ctx, func() error {
		_, _ = sweep() // this hurries a Create in this process to its end, and is repeated below
		createErr := p.awaitCreate(ctx, sayWaiting)
		for quietSince := time.Now(); ctx.Err() == nil; kube.Pause(ctx, settleTime/20) {
			settled := time.Since(quietSince) >= settleTime
			switch found, err := sweep(); {
			case err != nil:
				return fmt.Errorf("the kind cluster %s may be left: %w", p.config.Name, withOutput(err))
			case !moreMayCome():
				return nil
			case settled && !found:
				return createErr
			case found:
				quietSince = time.Now()
			}
			sayWaiting()
		}
		return context.Cause(ctx)
	})
}

// awaitCreate returns once no Create of this process is under way, or says that one is stuck.
func (p *Provider) awaitCreate(ctx context.Context, sayWaiting func()) error {
	_, err := answerOf(ctx, func() (struct{}, error) {
		if !p.creating.TryLock() {
			sayWaiting()
			p.creating.Lock()
		}
		defer p.creating.Unlock()
		return struct{}{}, nil
	})
	if err != nil {
		return fmt.Errorf("the kind cluster %s may yet get containers: %w", p.config.Name, err)
	}
	return nil
}
