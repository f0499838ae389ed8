package kind

import (
	"context"
	"errors"
	"fmt"
	"go/build"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/checkout"
	"github.com/phasegate/phasegate/internal/cloud/kindbuild"
)

const buildPhase = "build"

// buildTimeout is for Kubernetes with nothing cached.
const buildTimeout = 2 * time.Hour

const fromSource = "source"

var buildTypes = []string{fromSource, "file", "url", "release", "ci"}

// ownsImage is true when the built image has a tag of the run's, which Down removes.
func (o Options) ownsImage() bool { return o.Build && o.Image == "" && !o.BuildOnly }

// nodeImage is empty when the config chooses.
func (o Options) nodeImage() string {
	switch {
	case o.ownsImage():
		return "kindest/node:" + o.defaultName()
	case o.Build && o.Image == "":
		return kindbuild.DefaultImage
	}
	return o.Image
}

// buildRequest settles the type itself, since kind takes whatever it does not recognise for a source folder.
func (o Options) buildRequest() (request kindbuild.Request, err error) {
	request = kindbuild.Request{Image: o.nodeImage(), BaseImage: o.BaseImage, Type: o.BuildType, Source: o.KubeRoot}
	if request.Source == "" && (request.Type == "" || request.Type == fromSource) {
		if request.Source, err = findCheckout(); err != nil {
			return request, err
		}
	}
	switch found := buildTypeOf(request.Source); {
	case request.Type == "ci":
	case found == "":
		return request, fmt.Errorf("--kube-root %q is not a folder, a server tarball, a URL, a version or ci/MARKER", request.Source)
	case request.Type != "" && request.Type != found:
		return request, fmt.Errorf("--build-type is %s, but --kube-root %q is of the type %s", request.Type, request.Source, found)
	default:
		request.Type = found
	}
	if request.Type == fromSource {
		return request, checkout.FindMake()
	}
	return request, nil
}

func (o Options) checkBuildType() error {
	if o.BuildType != "" && !slices.Contains(buildTypes, o.BuildType) {
		return fmt.Errorf("unknown --build-type %q%s", o.BuildType, text.Suggest(o.BuildType, buildTypes))
	}
	return nil
}

func buildTypeOf(source string) string {
	info, missing := os.Stat(source)
	_, notAVersion := version.ParseSemantic(source)
	switch {
	case strings.HasPrefix(source, "https://"), strings.HasPrefix(source, "http://"):
		return "url"
	case missing == nil && info.IsDir():
		return fromSource
	case missing == nil && info.Mode().IsRegular():
		return "file"
	case strings.HasPrefix(source, "ci/"):
		return "ci"
	case notAVersion == nil:
		return "release"
	}
	return ""
}

var kubernetesModule = regexp.MustCompile(`(?m)^module k8s\.io/kubernetes\s*$`)

// findCheckout looks where kind does.
func findCheckout() (string, error) {
	gopath, _, _ := strings.Cut(build.Default.GOPATH, string(os.PathListSeparator))
	for _, dir := range []string{".", gopath + "/src/k8s.io/kubernetes", gopath + "/src/github.com/kubernetes/kubernetes"} {
		if module, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil && kubernetesModule.Match(module) {
			return filepath.Abs(dir)
		}
	}
	return "", errors.New("--build: there is no checkout of Kubernetes here or in $GOPATH; give --kube-root")
}

func (p *Provider) buildImage(ctx context.Context, events report.Sink) error {
	if err := p.state.Update(func(s *state) { s.Config = p.config }); err != nil {
		return err
	}
	runner, err := p.findEngine(ctx)
	if err != nil {
		return err
	} else if runner != "docker" {
		return fmt.Errorf("kind builds a node image only with docker, and the engine is %s; build it first, and give --image-name", runner)
	}
	request, err := p.options.buildRequest()
	if err != nil {
		return err
	}
	argv, err := request.Argv()
	if err != nil {
		return err
	}
	if err := p.removeBuilder(ctx); err != nil {
		return err
	}
	var tail process.Tail
	output := io.MultiWriter(&builderSpotter{provider: p}, events.Writer(report.Stderr), &tail)
	if err := process.Run(ctx, process.Spec{Argv: argv, Grace: checkout.Grace, Stdout: output, Stderr: output}); err != nil {
		return fmt.Errorf("building %s: %w%s", request.Image, err, text.Quote(tail.String()))
	}
	if request.Type != fromSource || p.options.TesterDir == "" {
		return nil
	}
	// kind builds only what a node needs.
	const forTesters = "WHAT=cmd/kubectl test/e2e/e2e.test vendor/github.com/onsi/ginkgo/v2/ginkgo"
	if err := (checkout.Make{Root: request.Source, Args: []string{"all", forTesters}}).Run(ctx, events); err != nil {
		return err
	}
	return checkout.GiveToTesters(events, filepath.Join(request.Source, "_output", "bin"), p.options.TesterDir)
}

// builderSpotter records the container that kind builds in. It runs for ever unless the build lives to remove it.
type builderSpotter struct {
	provider *Provider
	// line is the part of one that has come so far.
	line string
}

var builderLine = regexp.MustCompile(`Building in container: (kind-build-[\d-]+)\n`)

func (b *builderSpotter) Write(output []byte) (int, error) {
	seen := b.line + string(output)
	b.line = seen[strings.LastIndex(seen, "\n")+1:]
	if found := builderLine.FindStringSubmatch(seen); found != nil {
		return len(output), b.provider.state.Update(func(s *state) { s.Builder = found[1] })
	}
	return len(output), nil
}

func (p *Provider) removeBuilder(ctx context.Context) error {
	builder := p.state.Get().Builder
	if builder == "" {
		return nil
	}
	return removeIfThere(ctx, "container", builder, "rm", "--force", "--volumes")
}

// removeBuilt comes after the nodes have gone, since they hold the image.
func (p *Provider) removeBuilt(ctx context.Context) error {
	err := p.removeBuilder(ctx)
	if p.options.ownsImage() {
		err = errors.Join(err, removeIfThere(ctx, "image", p.options.nodeImage(), "rmi"))
	}
	return err
}

// removeIfThere takes a docker that cannot say for one that has nothing, as it is after a build that found no engine.
func removeIfThere(ctx context.Context, kind, name string, remove ...string) error {
	const docker engine = "docker"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := docker.output(ctx, "inspect", "--type="+kind, "--", name); err != nil {
		return nil
	}
	_, err := docker.output(ctx, append(remove, "--", name)...)
	return err
}
