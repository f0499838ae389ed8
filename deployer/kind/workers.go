package kind

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/phasegate/phasegate/framework/report"
)

func (p *Provider) joinWorkers(ctx context.Context, _ report.Sink) error {
	found, err := p.running(ctx)
	if err != nil {
		return err
	}
	return onEach(found.workers, func(worker node) error { return p.join(worker, found.controlPlanes[0]) })
}

func (p *Provider) join(worker, controlPlane node) error {
	saved := p.state.Get()
	name := worker.String()
	if slices.Contains(saved.Joined, name) {
		return nil
	}
	// kubeadm refuses to join over the remains of an earlier try.
	if slices.Contains(saved.Joining, name) {
		if err := worker.run("", "kubeadm", "reset", "--force"); err != nil {
			return err
		}
		if err := controlPlane.kubectl("", "delete", "node", name, "--ignore-not-found"); err != nil {
			return err
		}
	} else if err := p.state.Update(func(s *state) { s.Joining = append(s.Joining, name) }); err != nil {
		return err
	}
	if err := worker.run("", "kubeadm", "join", kubeadmConfig, verbose); err != nil {
		return err
	}
	return p.state.Update(func(s *state) { s.Joined = append(s.Joined, name) })
}

// onEach works on the nodes side by side, and tells of every one that fails.
func onEach(all []node, work func(node) error) error {
	errs := make([]error, len(all))
	var working sync.WaitGroup
	for i, each := range all {
		working.Go(func() { errs[i] = work(each) })
	}
	working.Wait()
	return errors.Join(errs...)
}
