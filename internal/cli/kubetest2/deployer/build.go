package deployer

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/job"
)

// builds is false on EKS, whose deployer upstream also takes --build and does nothing.
func (c *commandLine) builds(options job.Options) (bool, error) {
	switch provider := options.Provider; {
	case !c.common.Build || provider == "eks":
		return false, nil
	case provider == "kops" || provider == "kind" || (provider == "" && c.plan != ""):
		return true, nil
	}
	return false, errors.New("--build is not supported without --provider=kops or --provider=kind; choose a release with --kubernetes-version")
}

func (d *deployer) Build() error {
	options, err := d.jobOptions()
	switch {
	case err != nil:
		return err
	case options.Flags[job.BuildPhase] == nil:
		d.events.Notef("there is nothing to build on %s", options.Provider)
		return nil
	case d.common.Up:
		return d.opened.UpTo(d.ctx, job.BuildPhase)
	}
	return d.buildAlone(options)
}

// buildAlone has a run directory of its own. Scripts build in one call, and then describe their cluster afresh in the next.
func (d *deployer) buildAlone(options job.Options) (err error) {
	if err := os.MkdirAll(options.RunDir, files.PrivateDir); err != nil {
		return fmt.Errorf("the run directory: %w", err)
	}
	if options.RunDir, err = os.MkdirTemp(options.RunDir, "build-"); err != nil {
		return err
	}
	defer os.RemoveAll(options.RunDir)
	options.Events = d.events
	options.Lease = job.LeaseOptions{}
	if d.opened != nil {
		options.Artifacts = "" // the reports are those of the cluster
	}
	building, err := job.Open(d.ctx, options)
	if err != nil {
		return err
	}
	err = building.UpTo(d.ctx, job.BuildPhase)
	err = errors.Join(err, job.TearDown(context.WithoutCancel(d.ctx), nil, building.Provider().Down))
	return errors.Join(err, building.Close(err))
}
