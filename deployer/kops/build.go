package kops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/build"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/cloud/checkout"
	"github.com/phasegate/phasegate/internal/cloud/gcloud"
	"github.com/phasegate/phasegate/internal/cloud/kopsowner"
	"github.com/phasegate/phasegate/internal/kube"
)

// buildTimeout is for a release of Kubernetes with nothing cached.
const buildTimeout = 2 * time.Hour

func (o Options) buildsKops() bool       { return o.Build && !o.BuildKubernetes }
func (o Options) buildsKubernetes() bool { return o.Build && o.BuildKubernetes }

func inGOPATH(project string) string {
	first, _, _ := strings.Cut(build.Default.GOPATH, string(os.PathListSeparator))
	return filepath.Join(first, "src", "k8s.io", project)
}

// buildRoot is the checkout that is built.
func (o Options) buildRoot() string {
	if o.BuildKubernetes {
		return inGOPATH("kubernetes")
	}
	if root, _, isBuilt := strings.Cut(o.BinaryPath, "/.build/"); isBuilt && o.KopsRoot == "" {
		return root
	}
	return cmp.Or(o.KopsRoot, inGOPATH("kops"))
}

// builtKops is empty unless kops is what is built.
func (o Options) builtKops() string {
	if !o.buildsKops() {
		return ""
	}
	return filepath.Join(o.buildRoot(), ".build", "dist", "linux", "amd64", "kops")
}

// checkoutOfKops is the one that the program is in, if it is in one.
func (o Options) checkoutOfKops() string {
	root := o.KopsRoot
	if o.buildsKops() {
		root = o.buildRoot()
	}
	if root == "" || !strings.HasPrefix(o.firstKops().path, root+"/") {
		return ""
	}
	return root
}

// arch is the only architecture that there are files for. It is empty if there are files for all.
func (o Options) arch() string {
	if o.buildsKubernetes() && o.TargetBuildArch == "" {
		return "amd64"
	}
	return strings.TrimPrefix(o.TargetBuildArch, "linux/")
}

// givenStage is a place to stage at that is not the run's to make or delete. It is empty if there is none.
func (o Options) givenStage() string {
	if o.CloudProvider == gce {
		return cmp.Or(o.StageLocation, o.getenv("KOPS_STAGING_BUCKET"))
	}
	return o.StageLocation
}

func (o Options) makesStagingBucket() bool {
	if !o.Build || o.BuildOnly || o.givenStage() != "" || o.project() == "" {
		return false
	}
	return !o.Kubetest2Defaults || o.project() == o.getenv(boskos.NameVariable)
}

// jobStage is where the presubmits of Kubernetes' CI stage.
func (o Options) jobStage(commit string) string {
	return fmt.Sprintf("gs://k8s-staging-kops/pulls/%s/pull-%s", cmp.Or(o.getenv("JOB_NAME"), "pull-kops-e2e-kubernetes-aws"), commit)
}

func (o Options) checkBuildNeeds() error {
	var errs []error
	if info, err := os.Stat(o.buildRoot()); err != nil || !info.IsDir() {
		remedy := "give --kops-root, or set GOPATH"
		if o.BuildKubernetes {
			remedy = "set GOPATH"
		}
		errs = append(errs, fmt.Errorf("--build: there is no checkout at %s; %s", o.buildRoot(), remedy))
	}
	if o.givenStage() == "" && !o.makesStagingBucket() && !o.Kubetest2Defaults {
		errs = append(errs, errors.New("--build needs --stage-location, a gs:// folder that anyone may read"))
	}
	return errors.Join(append(errs, checkout.FindMake(), gcloud.Find("--build"))...)
}

func (p *Provider) openStage(ctx context.Context, events report.Sink) (string, error) {
	o := p.options
	switch {
	case o.makesStagingBucket():
		return p.makeBucket(ctx, events, kopsowner.Staging, o.regionOf(o.uncheckedZones()[0]))
	case o.givenStage() != "":
		return strings.TrimRight(o.givenStage(), "/"), nil
	}
	commit := o.getenv("PULL_PULL_SHA")
	if commit == "" {
		head, _ := exec.CommandContext(ctx, "git", "-C", o.buildRoot(), "rev-parse", "--short", "HEAD").Output() // it may be no repository
		commit = cmp.Or(strings.TrimSpace(string(head)), kopsowner.ShortID(o.Run))
	}
	return o.jobStage(commit), nil
}

func (p *Provider) buildAndStage(ctx context.Context, events report.Sink) error {
	if err := p.begin(); err != nil {
		return err
	}
	stage, err := p.openStage(ctx, events)
	if err != nil {
		return err
	}
	if p.options.BuildKubernetes {
		return p.buildKubernetes(ctx, events, stage)
	}
	return p.buildKops(ctx, events, stage)
}

func (o Options) makeKops(stage string) checkout.Make {
	return checkout.Make{Root: o.buildRoot(), Args: []string{"gcs-publish-ci"}, Env: []string{"GCS_LOCATION=" + stage + "/"}, Isolated: true}
}

func (p *Provider) buildKops(ctx context.Context, events report.Sink, stage string) error {
	root := p.options.buildRoot()
	if err := p.options.makeKops(stage).Run(ctx, events); err != nil {
		return err
	}
	marker := filepath.Join(root, ".build", "upload", "latest-ci.txt")
	written, err := files.Read(marker)
	if err != nil {
		return err
	}
	parsed, err := url.Parse(strings.TrimSpace(string(written)))
	if err != nil || !isURL(parsed.String()) {
		return fmt.Errorf("%s holds %.60q, which is not a URL", marker, written)
	}
	parsed.Path = path.Clean(parsed.Path) // the Makefile doubles a slash
	base := parsed.String()
	hashFile := "/linux/" + cmp.Or(p.options.arch(), "amd64") + "/nodeup.sha256"
	if err := p.proveStaged(ctx, events, base+hashFile, filepath.Join(root, ".build", "upload", "kops", path.Base(base), hashFile)); err != nil {
		return err
	}
	// The scripts of kops's jobs read it from here.
	forScripts := filepath.Join(root, ".kubetest2")
	if err := os.MkdirAll(forScripts, files.PublicDir); err != nil {
		return err
	}
	if err := files.Write(filepath.Join(forScripts, "kops-base-url"), []byte(base), files.Public); err != nil {
		return err
	}
	return p.state.Update(func(s *state) { s.BaseURL = base })
}

// proveStaged fetches a hash file as a machine will. Otherwise a private stage shows only as a control plane that never answers.
func (p *Provider) proveStaged(ctx context.Context, events report.Sink, url, built string) error {
	staged, err := gcloud.FetchPublic(ctx, url)
	// The policy of a new bucket takes time to apply.
	const lag, pause = 2 * time.Minute, 2 * time.Second
	for deadline := time.Now().Add(lag); err != nil && p.options.makesStagingBucket() && time.Now().Before(deadline) && kube.Pause(ctx, pause); {
		staged, err = gcloud.FetchPublic(ctx, url)
	}
	if err != nil {
		return fmt.Errorf("machines fetch the build with no credentials, and that fails; give a --stage-location that anyone may read: %w", err)
	}
	if local, err := files.Read(built); err == nil && string(local) != string(staged) {
		events.Warnf("the stage has kept an earlier build of this version, and the cluster will run that; " +
			"set CI=1 to have the version name the commit, or give another --stage-location")
	}
	events.Notef("anyone can fetch %s", url)
	return nil
}
