// Package userconfig adds a run's cluster to a kubeconfig of the user's, and takes it out again.
package userconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/phasegate/phasegate/internal/base/files"
)

// unused returns the file that kubectl reads by default if it has no cluster there, as in a job's pod. Otherwise it is empty.
func unused() string {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil // which would write a file
	if config, err := rules.Load(); err != nil || len(config.Clusters)+len(config.Contexts) > 0 {
		return ""
	}
	if info, err := os.Stat(rules.GetDefaultFilename()); err == nil && !info.Mode().IsRegular() {
		return ""
	}
	path, _ := filepath.Abs(rules.GetDefaultFilename()) // with no working directory, there is no such file
	return path
}

// Add puts all that is in the run's kubeconfig into the one at path, and makes its context the current one.
func Add(path, runs string) error {
	added, err := clientcmd.LoadFromFile(runs)
	if err != nil {
		return err
	}
	config, err := load(path)
	if err != nil {
		return err
	}
	maps.Copy(config.Clusters, added.Clusters)
	maps.Copy(config.AuthInfos, added.AuthInfos)
	maps.Copy(config.Contexts, added.Contexts)
	config.CurrentContext = added.CurrentContext
	return save(path, config)
}

// Remove takes out the cluster, user and context of that name. A file with nothing else in it goes too.
func Remove(path, name string) error {
	config, err := load(path)
	if err != nil || config.Contexts[name] == nil {
		return err
	}
	delete(config.Clusters, name)
	delete(config.AuthInfos, name)
	delete(config.Contexts, name)
	if config.CurrentContext == name {
		config.CurrentContext = ""
	}
	if len(config.Clusters)+len(config.AuthInfos)+len(config.Contexts) == 0 {
		return files.Remove(linkTarget(path))
	}
	return save(path, config)
}

// Check fails for a file that Add could not read.
func Check(path string) error {
	_, err := load(path)
	return err
}

func load(path string) (*api.Config, error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return api.NewConfig(), nil
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the kubeconfig %s is not a file", path)
	}
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig %s: %w", path, err)
	}
	return config, nil
}

func save(path string, config *api.Config) error {
	encoded, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), files.PrivateDir); err != nil {
		return err
	}
	return files.Write(linkTarget(path), encoded, files.Private)
}

func linkTarget(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
