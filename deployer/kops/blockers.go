package kops

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/gcloud"
	"github.com/phasegate/phasegate/internal/cloud/userconfig"
)

// Blockers joins all that this machine lacks for the run, as far as that shows without asking kops or a cloud.
func (p *Provider) Blockers() error {
	saved := p.state.Get()
	if saved.Created {
		return nil
	}
	return p.options.blockers(saved)
}

// blockers are no faults of New, since a teardown must work without any of this.
func (o Options) blockers(saved state) error {
	var errs []error
	if o.Build {
		errs = append(errs, o.checkBuildNeeds())
	}
	if o.BuildOnly {
		return errors.Join(errs...)
	}
	if first := o.firstKops(); !first.isDownload() && !o.buildsKops() && saved.KopsVersion == "" {
		_, err := first.lookPath()
		errs = append(errs, err)
	}
	if next := o.nextKops(); next.path != "" && !o.buildsKops() {
		_, err := next.lookPath()
		errs = append(errs, err)
	}
	if saved.Store == "" {
		errs = append(errs, o.checkStore())
	}
	if o.CloudProvider == gce && o.makesStateBucket() {
		errs = append(errs, gcloud.Find("a state bucket on gce"))
	}
	_, keysErr := o.givenKeys()
	return errors.Join(append(errs, keysErr, o.checkFiles(), o.checkPublishing(), o.checkPlace(saved), o.checkConflicts())...)
}

func (o Options) checkFiles() error {
	var errs []error
	if _, err := os.Stat(o.TemplatePath); err != nil && o.TemplatePath != "" {
		errs = append(errs, fmt.Errorf("--template-path: %w", err))
	}
	if err := checkReplaceable(o.EnvFile); err != nil && o.EnvFile != "" {
		errs = append(errs, fmt.Errorf("--env-file: %w", err))
	}
	if o.ExportKubeconfig != "" {
		errs = append(errs, userconfig.Check(o.ExportKubeconfig))
	}
	return errors.Join(errs...)
}

// checkReplaceable fails where a private file cannot be put.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(path))
	} else if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	return err
}

func (o Options) checkPublishing() error {
	switch {
	case o.PublishVersionMarker == "":
		return nil
	case !o.Kubetest2Defaults:
		return errors.New("--publish-version-marker follows a tester, so it is for kubetest2 phasegate only")
	case o.VersionMarker == "":
		return errors.New("--publish-version-marker needs --kops-version-marker")
	}
	return gcloud.Find("--publish-version-marker")
}

func (o Options) checkPlace(saved state) error {
	given := createArgs(o.CreateArgs)
	var errs []error
	if given.value("dns") == "public" && o.ClusterName == "" && !saved.Claimed && strings.HasSuffix(o.name(), "."+localDomain) {
		errs = append(errs, errors.New("--dns=public needs a name in a hosted zone: set KOPS_DNS_DOMAIN, or give --cluster-name"))
	}
	if !given.has("zones") && len(defaultZones[o.CloudProvider]) > 0 && len(o.uncheckedZones()) == 0 {
		errs = append(errs, fmt.Errorf("no default region has %d zones; put --zones in --create-args", o.zoneCount()))
	}
	return errors.Join(errs...)
}

// checkConflicts lets a job say a thing twice, since its own arguments win under kubetest2-kops.
func (o Options) checkConflicts() error {
	var errs []error
	for _, flag := range [][2]string{{"kubernetes-version", o.KubernetesVersion}, {"admin-access", o.AdminAccess}} {
		if flag[1] != "" && createArgs(o.CreateArgs).has(flag[0]) && !o.Kubetest2Defaults {
			errs = append(errs, fmt.Errorf("--create-args cannot have --%s: --%[1]s is given too", flag[0]))
		}
	}
	return errors.Join(errs...)
}

// The first releases of kops with these flags.
const (
	firstWithDumpTimeout = "1.36"
	firstWithMaxUnready  = "1.37"
)

// warnOfSurprises names what was asked for and will have no effect, or another than one would think.
func (p *Provider) warnOfSurprises(events report.Sink) {
	o := p.options
	kops := p.kops()
	if o.CloudProvider == gce && o.project() == "" {
		events.Warnf("the cluster goes into gcloud's default project; to choose one, give --gcp-project or --boskos-resource-type")
	}
	if _, ignored := createArgs(o.CreateArgs).take("zones"); o.TemplatePath != "" && (len(ignored) > 0 || o.hasOverrides() || o.Nodes > 0) {
		events.Warnf("with a template, --nodes, the overrides and all of --create-args but --zones are ignored")
	}
	if o.MaxUnreadyNodes > 0 && !kops.Since(firstWithMaxUnready) {
		events.Warnf("kops %s has no --max-unready-nodes, so every node must be ready", kops.Version)
	}
	if o.NodeDumpTimeout > 0 && !kops.Since(firstWithDumpTimeout) {
		events.Warnf("kops %s has no --node-dump-timeout, so its own limit applies", kops.Version)
	}
	if o.BuildKubernetes && !o.Build {
		events.Warnf("--build-kubernetes does nothing without --build")
	}
}
