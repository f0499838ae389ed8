package kops

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/checkout"
	"github.com/phasegate/phasegate/internal/cloud/gcloud"
)

func (o Options) makeKubernetes() checkout.Make {
	return checkout.Make{
		Root: o.buildRoot(), Args: []string{"release"}, Env: []string{"KUBE_RELEASE_RUN_TESTS=n", "KUBE_BUILD_PLATFORMS=linux/" + o.arch()},
	}
}

// buildKubernetes stages a release in the layout of dl.k8s.io, at STAGE/kubernetes/VERSION, with the marker latest.txt beside it.
func (p *Provider) buildKubernetes(ctx context.Context, events report.Sink, stage string) error {
	o := p.options
	if err := o.makeKubernetes().Run(ctx, events); err != nil {
		return err
	}
	output := filepath.Join(o.buildRoot(), "_output")
	marker := filepath.Join(output, "release-stage", "full", "kubernetes", "version")
	written, err := files.Read(marker)
	if err != nil {
		return err
	}
	name := strings.TrimSpace(string(written))
	if _, err := version.ParseSemantic(name); err != nil {
		return fmt.Errorf("%s holds %.60q, which is not a version", marker, name)
	}
	// Beside the build, its gigabytes can be linked and need not be copied.
	upload, err := os.MkdirTemp(output, "phasegate-upload-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(upload)
	binaries := "/bin/linux/" + o.arch()
	err = errors.Join(
		layOut(filepath.Join(output, "release-tars"), filepath.Join(upload, name)),
		layOut(filepath.Join(output, "release-stage", "server", "linux-"+o.arch(), "kubernetes", "server", "bin"), filepath.Join(upload, name, binaries)),
	)
	if err != nil {
		return err
	}
	releases := stage + "/kubernetes/"
	events.Notef("staging %s at %s", name, releases)
	if _, err := gcloud.Storage(ctx, "cp", gcloud.NoCache, "--recursive", filepath.Join(upload, name), releases); err != nil {
		return err
	}
	release := gcloud.PublicURL(releases + name)
	hashFile := binaries + "/kubelet.sha256"
	if err := p.proveStaged(ctx, events, release+hashFile, filepath.Join(upload, name, hashFile)); err != nil {
		return err
	}
	if _, err := gcloud.Storage(ctx, "cp", gcloud.NoCache, marker, releases+"latest.txt"); err != nil {
		return err
	}
	if err := checkout.GiveToTesters(events, filepath.Join(output, "dockerized", "bin", runtime.GOOS, runtime.GOARCH), o.TesterDir); err != nil {
		return err
	}
	return p.state.Update(func(s *state) { s.BuiltRelease = release })
}

// layOut puts each file of a folder into another, with the hash file that kops asks for.
func layOut(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, files.PublicDir); err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			continue
		}
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		// Linux refuses a link to a file that another user, such as the build's container, has made.
		if os.Link(source, target) != nil {
			if err := files.Copy(source, target); err != nil {
				return err
			}
		}
		if err := writeHash(target); err != nil {
			return err
		}
	}
	return nil
}

func writeHash(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	return files.Write(path+".sha256", fmt.Appendf(nil, "%x", hash.Sum(nil)), files.Public)
}
