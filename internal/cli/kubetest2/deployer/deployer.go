package deployer

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/version"
	"github.com/phasegate/phasegate/internal/cli"
	"github.com/phasegate/phasegate/internal/cli/kubetest2"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/job"
)

// deployer is a job behind kubetest2's interfaces.
type deployer struct {
	ctx context.Context //nolint:containedctx // kubetest2's methods take none
	*commandLine
	events report.Sink
	// opened is nil when there is no cluster of this run.
	opened   *job.Job
	failures []error
	// unfit keeps the tests from running, but must not keep the cluster from going down.
	unfit error
	// earlier has the failed tests of earlier calls.
	earlier []error
}

var _ interface {
	kubetest2.Deployer
	kubetest2.Surroundings
} = (*deployer)(nil)

func (d *deployer) Init() error {
	options, err := d.jobOptions()
	if err != nil {
		return err
	}
	common := d.common
	options.Events = d.events
	options.Env = []string{"KUBETEST2_RUN_DIR=" + common.RunDir(), "KUBETEST2_RUN_ID=" + common.RunID}
	options.Tethered = common.Down
	var opened *job.Job
	switch {
	case common.Up:
		opened, err = cli.UntilDone(d.ctx, func() (*job.Job, error) { return job.Open(d.ctx, options) })
	case common.Build && !common.Down && common.Test == "":
		return nil
	default:
		options.Kubetest2.BuildOnly = false
		opened, err = job.Reopen(options)
	}
	if errors.Is(err, job.ErrNothingThere) {
		d.events.Notef("no cluster of run %s is up", common.RunID)
		return nil
	}
	if err != nil {
		return err
	}
	d.opened = opened
	if provider, ok := opened.Provider().(job.Reopener); ok && !common.Up {
		d.unfit = provider.Reopen(d.ctx, d.events)
	}
	return nil
}

func (d *deployer) Up() error { return d.opened.Up(d.ctx) }

func (d *deployer) StepFailed(err error) { d.failures = append(d.failures, err) }

func (d *deployer) FailedEarlier(err error) { d.earlier = append(d.earlier, err) }

func (d *deployer) IsUp() (bool, error) {
	kubeconfig, err := d.Kubeconfig()
	if err != nil {
		return false, nil
	}
	cluster, err := gate.LoadCluster(kubeconfig, "")
	if err != nil {
		return false, err
	}
	_, err = gate.Gate{Checks: []gate.Check{checks.APIServer()}}.Once(d.ctx, cluster)
	return err == nil, nil
}

func (d *deployer) Kubeconfig() (string, error) {
	if d.opened == nil {
		return "", job.ErrNothingThere
	}
	path := d.opened.Provider().Kubeconfig()
	_, err := os.Stat(path)
	return path, err
}

func (d *deployer) ForTests(ctx context.Context) (context.Context, []string) {
	if d.opened == nil {
		return ctx, nil
	}
	ctx, _ = d.opened.WhileLeased(ctx) // it ends with the process
	// The runner sets KUBECONFIG only if the file is there, and otherwise leaves the inherited one.
	return ctx, slices.DeleteFunc(d.opened.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "KUBECONFIG=") })
}

func (d *deployer) Lease() *boskos.Grant {
	if d.opened == nil {
		return nil
	}
	return d.opened.Lease()
}

func (d *deployer) CheckFitForTests() error { return d.unfit }

// PostTest publishes nothing after any failure, that of a hook or of an earlier call included.
func (d *deployer) PostTest(testErr error) error {
	if d.opened == nil || testErr != nil || len(d.failures)+len(d.earlier) > 0 || d.ctx.Err() != nil {
		return nil
	}
	if provider, ok := d.opened.Provider().(job.Publisher); ok {
		return provider.Publish(d.ctx, d.events)
	}
	return nil
}

func (d *deployer) DumpClusterLogs() error {
	if d.opened != nil {
		d.opened.Collect(d.ctx, len(d.failures) > 0)
	}
	return nil
}

func (d *deployer) Down() error {
	if d.opened == nil {
		return nil
	}
	return d.opened.Down(d.ctx)
}

func (d *deployer) Finish() error {
	if d.opened == nil {
		return nil
	}
	d.events.Notef("proofs: %s", d.opened.Proofs())
	return d.opened.Close(cmp.Or(errors.Join(d.failures...), context.Cause(d.ctx), errors.Join(d.earlier...)))
}

func (d *deployer) Provider() string {
	if d.opened == nil {
		return ""
	}
	return d.opened.ProviderName()
}

func (d *deployer) Version() string { return version.String() }
