package explore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/local/localcluster"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

// clusters gives each run a new cluster, and starts the next while that one is in use.
type clusters struct {
	options Options
	life    context.Context //nolint:containedctx // a cluster is started before it is asked for
	cancel  context.CancelFunc
	started int
	// next is nil unless one is being started ahead.
	next chan *cluster

	stopping sync.WaitGroup
	mu       sync.Mutex
	// failures are those of teardowns.
	failures []error
}

// cluster has the plan installed, unless err says why not.
type cluster struct {
	*localcluster.Cluster
	// job is nil if it could not be opened.
	job *job.Job
	dir string
	// startTime is how long its start took, which shows how slow the machine is.
	startTime time.Duration
	err       error
}

func newClusters(ctx context.Context, options Options) *clusters {
	c := &clusters{options: options}
	c.life, c.cancel = context.WithCancel(ctx)
	return c
}

// take returns a cluster, to be given to remove.
func (c *clusters) take() (*cluster, error) {
	if c.next == nil {
		c.startNext()
	}
	taken := <-c.next
	c.next = nil
	if taken.err != nil {
		c.remove(taken)
		return nil, taken.err
	}
	if !taken.sharesPorts() {
		c.startNext()
	}
	return taken, nil
}

// sharesPorts reports whether it has a backend on this machine's own network, which may not be able to run twice at once.
func (c *cluster) sharesPorts() bool {
	return slices.ContainsFunc(c.Network.Backends(), func(backend simulation.Backend) bool { return backend.Image == "" })
}

func (c *clusters) startNext() {
	c.started++
	options := c.options.Job
	options.RunDir = filepath.Join(c.options.Dir, strconv.Itoa(c.started))
	if c.started == 1 {
		options.Events = troubles(c.options.Events)
	}
	next := make(chan *cluster, 1)
	c.next = next
	go func() { next <- start(c.life, options) }()
}

// troubles passes on what a user needs to know of a slow or doubtful start, and leaves out the phases.
func troubles(events report.Sink) report.Sink {
	return func(event report.Event) {
		if event.Kind == report.Note || event.Kind == report.Warning {
			events.Emit(event)
		}
	}
}

func start(ctx context.Context, options job.Options) *cluster {
	began := time.Now()
	started := &cluster{dir: options.RunDir}
	opened, err := job.Open(ctx, options)
	if err != nil {
		started.err = UsageError{err}
		return started
	}
	started.job = opened
	if err := opened.Up(ctx); err != nil {
		started.err = fmt.Errorf("the cluster did not come up: %w", err)
		return started
	}
	started.startTime = time.Since(began)
	var running bool
	if started.Cluster, running = localcluster.InterceptedIn(localcluster.Dir(options.RunDir)); !running {
		started.err = errors.New("the cluster has stopped")
	}
	return started
}

// remove takes a cluster down in the background, unless the next could not start beside it.
func (c *clusters) remove(done *cluster) {
	if done.job == nil {
		return
	}
	c.stopping.Go(func() {
		err := errors.Join(done.job.Down(c.life), done.job.Close(nil))
		if err == nil {
			err = os.RemoveAll(done.dir)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.failures = append(c.failures, err)
	})
	if c.next == nil {
		c.stopping.Wait()
	}
}

func (c *clusters) close() error {
	c.cancel()
	if c.next != nil {
		c.remove(<-c.next)
	}
	c.stopping.Wait()
	return errors.Join(c.failures...)
}
