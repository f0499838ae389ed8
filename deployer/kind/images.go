package kind

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sigs.k8s.io/kind/pkg/cluster/nodeutils"
)

// LoadImages copies images from the container engine to every node, including workers that have yet to join.
func (p *Provider) LoadImages(ctx context.Context, images []string) error {
	if len(images) == 0 {
		return nil
	}
	found, err := p.running(ctx)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(p.options.Dir, "images-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// One archive each, because podman would take further names for tags of the first.
	for i, image := range slices.Compact(slices.Sorted(slices.Values(images))) {
		archive := filepath.Join(dir, fmt.Sprint(i, ".tar"))
		if _, err := found.engine.output(ctx, "save", "--output="+archive, "--", image); err != nil {
			return fmt.Errorf("the image %s must be built or pulled first: %w", image, err)
		}
		err := found.load(archive)
		// Docker's containerd image store saves the index of every platform with the blobs of one (kubernetes-sigs/kind#3795).
		// Older clients lack the flag that avoids that.
		if err != nil && strings.Contains(err.Error(), "content digest") {
			if _, saveErr := found.engine.output(ctx, "save", "--platform=linux/"+runtime.GOARCH, "--output="+archive, "--", image); saveErr != nil {
				err = errors.Join(err, saveErr)
			} else {
				err = found.load(archive)
			}
		}
		if err != nil {
			return fmt.Errorf("the image %s: %w", image, err)
		}
	}
	return nil
}

// LoadImageArchive copies the images in a file, such as docker save writes, to every node.
func (p *Provider) LoadImageArchive(ctx context.Context, path string) error {
	if _, err := os.Stat(path); err != nil {
		return err
	}
	found, err := p.running(ctx)
	if err != nil {
		return err
	}
	return found.load(path)
}

func (c containers) load(path string) error {
	return onEach(slices.Concat(c.controlPlanes, c.workers), func(target node) error {
		archive, err := os.Open(path)
		if err != nil {
			return err
		}
		defer archive.Close()
		return withOutput(nodeutils.LoadImageArchive(target, archive))
	})
}
