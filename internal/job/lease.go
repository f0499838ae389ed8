package job

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/kube"
)

// DefaultHeartbeat is a sixth of the silence after which Boskos takes a resource back.
const DefaultHeartbeat = 5 * time.Minute

const leasePhase = "lease"

// LeaseOptions ask for a resource from Boskos, which is kept from before the first phase until after Down.
type LeaseOptions struct {
	// Type is the kind of resource, such as aws-account. Empty asks for none.
	Type string
	// Location is the Boskos server.
	Location string
	// Owner is the name under which it is held. Empty means one made of the job's name and the run's.
	Owner string
	// AcquireTimeout is how long to wait for a free resource. Zero does not wait.
	AcquireTimeout time.Duration
	// Heartbeat is how often the lease is renewed. Zero means DefaultHeartbeat.
	Heartbeat time.Duration
}

// lease is a run's claim on a Boskos resource. An earlier command may have made it, whatever this one's options say.
type lease struct {
	options LeaseOptions
	// advice is for a user who did not ask for the lease and cannot get it. It may be empty.
	advice string
	// grant passes the resource's name and credentials to the provider and the commands.
	grant *boskos.Grant
	// resource is nil until one is acquired or resumed.
	resource *boskos.Lease
	// stop ends the heartbeat, if there is one, and waits for that.
	stop func()
	// lost ends, with why, if the resource is taken from us.
	lost context.Context //nolint:containedctx // it is a signal with a cause, not a scope
	lose context.CancelCauseFunc
}

func newLease(options LeaseOptions, runDir string) *lease {
	lost, lose := context.WithCancelCause(context.Background())
	grant := &boskos.Grant{File: filepath.Join(runDir, "boskos.json")}
	return &lease{options: options, grant: grant, stop: func() {}, lost: lost, lose: lose}
}

// adoptDefault asks for the resource that the provider needs, unless another was asked for.
func (l *lease) adoptDefault(provider phase.Provider, tethered bool) {
	leaser, ok := provider.(Leaser)
	if !ok || l.options.Type != "" {
		return
	}
	l.options.Type, l.advice = leaser.LeaseType()
	// Between two calls, the scripts of kops's jobs renew the lease themselves, under the name that kubetest2's deployers use.
	if job := os.Getenv("JOB_NAME"); job != "" && !tethered {
		l.options.Owner = cmp.Or(l.options.Owner, job+"-kubetest2")
	}
}

// isMissing reports whether a resource was asked for and there is none yet.
func (l *lease) isMissing() bool { return l.options.Type != "" && l.resource == nil }

// resume takes over the resource of an earlier command, if it had one.
func (l *lease) resume(events report.Sink) error {
	saved, err := boskos.Format.Open(l.grant.File)
	if err != nil || saved.Get().Name == "" {
		return err
	}
	l.keep(saved.Get(), 0, events)
	return nil
}

func (l *lease) acquire(ctx context.Context, run string, events report.Sink) error {
	if !l.isMissing() {
		return nil
	}
	wanted := l.options
	return events.Step(leasePhase, func(step report.Sink) error {
		ctx, cancel := context.WithTimeoutCause(ctx, wanted.AcquireTimeout, fmt.Errorf("timed out after %s", wanted.AcquireTimeout))
		defer cancel()
		saved, err := boskos.Format.Open(l.grant.File)
		if err != nil {
			return err
		}
		// Boskos tells holders apart only by their owner, and a lease that lapses may pass to another run of the same job.
		ownName := cmp.Or(os.Getenv("JOB_NAME"), "phasegate") + "-kubetest2-" + run
		client := boskos.Client{Location: wanted.Location, Owner: cmp.Or(wanted.Owner, ownName)}
		resource, err := client.Acquire(ctx, wanted.Type, sync.OnceFunc(func() { step.Notef("waiting for a free %s", wanted.Type) }))
		if err != nil && l.advice != "" {
			return fmt.Errorf("%w\n%s", err, l.advice)
		} else if err != nil {
			return err
		}
		step.Notef("leased %s", resource.Name)
		l.keep(resource, l.heartbeat(), events)
		return saved.Update(func(stored *boskos.Lease) { *stored = resource })
	})
}

func (l *lease) heartbeat() time.Duration { return cmp.Or(l.options.Heartbeat, DefaultHeartbeat) }

// keep starts the heartbeat, whose first beat comes after the delay.
func (l *lease) keep(resource boskos.Lease, delay time.Duration, events report.Sink) {
	l.resource = &resource
	l.grant.Set(resource)
	beating, stop := context.WithCancel(context.Background())
	var heart sync.WaitGroup
	heart.Go(func() {
		warn := func(err error) { events.Warnf("the lease of %s: %v", resource.Name, err) }
		kube.Pause(beating, delay)
		if err := resource.Keep(beating, l.heartbeat(), warn); err != nil {
			warn(err)
			l.lose(fmt.Errorf("%s: %w", resource.Name, err))
		}
	})
	l.stop = func() {
		stop()
		heart.Wait()
	}
}

func (l *lease) while(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	context.AfterFunc(l.lost, func() { cancel(context.Cause(l.lost)) })
	return ctx, func() { cancel(nil) }
}

// unreleased says what becomes of the resource, if there is one, after a Down that failed.
func (l *lease) unreleased() error {
	switch {
	case l.resource == nil:
		return nil
	case l.lost.Err() != nil:
		return fmt.Errorf("%s has been taken back by Boskos, which wipes it", l.resource.Name)
	}
	return fmt.Errorf("%s is not released, since another try may need it; Boskos takes it back when the lease lapses", l.resource.Name)
}

func (l *lease) release(ctx context.Context) error {
	if l.resource == nil {
		return nil
	}
	l.stop()
	if l.lost.Err() == nil {
		if err := l.resource.Release(ctx); err != nil {
			return fmt.Errorf("releasing %s: %w", l.resource.Name, err)
		}
	}
	return files.Remove(l.grant.File)
}
