package kops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/download"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/gcloud"
)

// source says where a kops comes from. With no field set, it is the one on PATH.
type source struct {
	// flags is how the names of the flags for these start.
	flags                 string
	path, marker, version string
}

func (o Options) firstKops() source {
	return source{"--kops-", cmp.Or(o.BinaryPath, o.builtKops()), o.VersionMarker, o.KopsVersion}
}

func (o Options) nextKops() source {
	return source{"--upgrade-kops-", o.UpgradeBinaryPath, o.UpgradeVersionMarker, o.UpgradeKopsVersion}
}

func (s source) isGiven() bool { return s.path != "" || s.isDownload() }

func (s source) isDownload() bool { return s.marker != "" || s.version != "" }

func (s source) check() error {
	_, notAVersion := versionOf(s.version)
	switch {
	case (s.path != "" && s.isDownload()) || (s.marker != "" && s.version != ""):
		return fmt.Errorf("give only one of %sbinary-path, %[1]sversion-marker and %[1]sversion", s.flags)
	case s.marker != "" && !isURL(s.marker):
		return fmt.Errorf("%sversion-marker %q is not an http or https URL", s.flags, s.marker)
	case s.version != "" && (notAVersion != nil || strings.Contains(s.version, "/")):
		return fmt.Errorf("%sversion %q is not a full version, such as 1.35.1", s.flags, s.version)
	}
	return nil
}

func (s source) lookPath() (string, error) {
	path, err := exec.LookPath(cmp.Or(s.path, "kops"))
	if err != nil {
		return "", fmt.Errorf("%w; put kops on PATH, or give %sbinary-path or %[2]sversion-marker", err, s.flags)
	}
	return filepath.Abs(path)
}

func (s source) resolveBaseURL(ctx context.Context) (string, error) {
	if s.marker == "" {
		releases := cmp.Or(os.Getenv("PHASEGATE_KOPS_RELEASES_URL"), "https://artifacts.k8s.io/binaries/kops")
		return releases + "/" + strings.TrimPrefix(s.version, "v"), nil
	}
	base, err := fetchLine(ctx, s.marker)
	if err == nil && !isURL(base) {
		err = fmt.Errorf("the marker holds %.60q, which is not a URL", base)
	}
	return base, err
}

// installed is what is known of a kops in the run directory.
type installed struct {
	Version string `json:"version"`
	// BaseURL is where its machines get their files. Empty leaves that to kops.
	BaseURL string `json:"baseURL,omitempty"`
}

// findKops puts kops in the run directory, as a link or a download, so that every later command runs the same one, until it is given another.
func (p *Provider) findKops(ctx context.Context, events report.Sink) error {
	saved := p.state.Get()
	from := p.options.firstKops()
	if saved.KopsVersion == "" && !saved.Claimed {
		// A command that was cut short may have left one of which nothing is known.
		if err := files.Remove(p.program()); err != nil {
			return err
		}
	}
	current, err := os.Stat(p.program())
	if err == nil && (p.options.BinaryPath == "" || p.options.BinaryPath == saved.BinaryPath) {
		return nil
	}
	found := installed{Version: saved.KopsVersion, BaseURL: saved.BaseURL}
	if given, _ := os.Stat(from.path); current == nil || given == nil || !os.SameFile(current, given) {
		if current != nil {
			found.BaseURL = "" // it was the other program's
		}
		found, err = p.install(ctx, from, found.BaseURL, p.program())
		if err != nil {
			return err
		}
		events.Notef("using kops %s", found.Version)
	}
	return p.state.Update(func(s *state) {
		s.BinaryPath, s.KopsVersion, s.BaseURL = p.options.BinaryPath, found.Version, found.BaseURL
	})
}

// install asks a marker only if the base URL is not known, since a marker moves.
func (p *Provider) install(ctx context.Context, from source, baseURL, target string) (found installed, err error) {
	if err := os.MkdirAll(filepath.Dir(target), files.PrivateDir); err != nil {
		return found, err
	}
	found.BaseURL = baseURL
	kops := p.kops()
	if from.path != "" || !from.isDownload() {
		if kops.Program, err = from.lookPath(); err != nil {
			return found, err
		}
		if found.Version, err = kops.CheckVersion(ctx); err != nil {
			return found, err
		}
		return found, errors.Join(files.Remove(target), os.Symlink(kops.Program, target))
	}
	if found.BaseURL == "" {
		found.BaseURL, err = from.resolveBaseURL(ctx)
	}
	if err == nil {
		err = downloadKops(ctx, found.BaseURL, target)
	}
	if err != nil && from.marker != "" {
		return found, fmt.Errorf("%sversion-marker: %w", from.flags, err)
	} else if err != nil {
		return found, fmt.Errorf("%sversion: %w", from.flags, err)
	}
	kops.Program = target
	if found.Version, err = kops.CheckVersion(ctx); err != nil {
		return found, errors.Join(err, files.Remove(target))
	}
	return found, nil
}

func downloadKops(ctx context.Context, base, target string) error {
	url := strings.Join([]string{strings.TrimSuffix(base, "/"), runtime.GOOS, runtime.GOARCH, "kops"}, "/")
	program, err := download.Get(ctx, url, download.Program)
	if err != nil {
		return err
	}
	if err := files.Remove(target); err != nil { // it may be a link to nothing
		return err
	}
	return files.Write(target, program, files.Program)
}

// Reopen has a later command that was given another BinaryPath use that kops, as one must after upgrading the cluster with it.
func (p *Provider) Reopen(ctx context.Context, events report.Sink) error {
	if !p.state.Get().Claimed || p.options.BinaryPath == "" {
		return nil
	}
	return p.findKops(ctx, events)
}

const markerFile = "marker.txt"

// Publish points the marker of PublishVersionMarker at the kops that was tested, whatever its own marker says by now.
func (p *Provider) Publish(ctx context.Context, events report.Sink) error {
	target := p.options.PublishVersionMarker
	saved := p.state.Get()
	switch {
	case target == "":
		return nil
	case saved.BaseURL == "" || !saved.Created:
		return errors.New("--publish-version-marker: this run has no cluster of a kops that a marker named")
	}
	marker := p.path(markerFile)
	if err := files.Write(marker, []byte(saved.BaseURL+"\n"), files.Private); err != nil {
		return err
	}
	if _, err := gcloud.Storage(ctx, "cp", gcloud.NoCache, marker, target); err != nil {
		return err
	}
	events.Notef("%s now names %s", target, download.WithoutSecrets(saved.BaseURL))
	return nil
}
