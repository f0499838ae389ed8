package fakedocker

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/phasegate/phasegate/internal/base/files"
)

type image struct {
	// release is the Kubernetes of a node image that was built here. Any other has that of its tag.
	release string
	// multiPlatform is set for one that was pulled into Docker's containerd image store, which has the blobs of one platform only.
	multiPlatform bool
}

// incomplete ends an archive that lists platforms whose blobs it lacks.
const incomplete = " and other platforms"

func (e *Engine) setImage(name string, added image) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.images[name] = added
}

// AddImage is docker build.
func (e *Engine) AddImage(name string) { e.setImage(name, image{}) }

// AddMultiPlatformImage is docker pull with the containerd image store.
func (e *Engine) AddMultiPlatformImage(name string) { e.setImage(name, image{multiPlatform: true}) }

// BuiltImages are the node images that were built here, in order.
func (e *Engine) BuiltImages() (names []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for name, found := range e.images {
		if found.release != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// save writes an archive that is only the image's name. With no path, it is inspect.
func (e *Engine) save(name, path, platform string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	found, ok := e.images[name]
	switch {
	case !ok:
		return fmt.Errorf("no such image: %s", name)
	case path == "":
		return nil
	case found.multiPlatform && platform == "":
		name += incomplete
	}
	return os.WriteFile(path, []byte(name), files.Private)
}

func (e *Engine) commit(ctx context.Context, from, name string) error {
	if err := e.Outlast(ctx, SlowCommit); err != nil {
		return err
	}
	found, err := e.container(from)
	if err != nil {
		return err
	}
	release, err := found.read("/kind/version")
	e.setImage(name, image{release: release})
	return err
}

func (e *Engine) removeImage(name string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, ok := e.images[name]; !ok {
		return fmt.Errorf("no such image: %s", name)
	}
	delete(e.images, name)
	return nil
}

// copyIn keeps nothing, but the file must be there.
func (e *Engine) copyIn(source, target string) error {
	if _, err := os.Stat(source); err != nil {
		return err
	}
	name, _, _ := strings.Cut(target, ":")
	_, err := e.container(name)
	return err
}
