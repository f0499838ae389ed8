package fakekops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"
)

func (c *command) read(path string) ([]byte, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(c.Dir, path)
	}
	return os.ReadFile(path)
}

// template lacks the functions that kops adds to Go's.
func (c *command) template() func(context.Context) error {
	path := c.flags.String("template", "", "")
	valuesPath := c.flags.String("values", "", "")
	return func(context.Context) error {
		text, textErr := c.read(*path)
		encoded, valuesErr := c.read(*valuesPath)
		values := map[string]any{}
		if err := errors.Join(textErr, valuesErr, yaml.Unmarshal(encoded, &values)); err != nil {
			return err
		}
		parsed, err := template.New("mainTemplate").Option("missingkey=error").Parse(string(text))
		if err == nil {
			err = parsed.Execute(&c.stdout, values)
		}
		if err != nil {
			return fmt.Errorf("unable to render template: %s, error: %w", *path, err)
		}
		return nil
	}
}

const clusterLabel = "kops.k8s.io/cluster"

// createFromFile never lists a group's label in its nodeLabels, and nor do the templates of kops's jobs.
func (c *command) createFromFile() func(context.Context) error {
	path := c.flags.StringP("filename", "f", "", "")
	return func(context.Context) error {
		text, err := c.read(*path)
		if err != nil {
			return err
		}
		var made *cluster
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			var read object[struct {
				clusterSpec
				groupSpec
			}]
			if err := yaml.Unmarshal([]byte(document), &read); err != nil || read.APIVersion != apiVersion {
				return errors.Join(fmt.Errorf("error parsing file %q", *path), err)
			}
			switch owner := read.Metadata.Labels[clusterLabel]; {
			case read.Kind == "Cluster":
				made = newCluster(c.Cloud, read.Metadata.Name)
				made.cloudProvider, made.release, made.labels = read.Spec.CloudProvider, read.Spec.KubernetesVersion, read.Spec.CloudLabels
				made.hasCNI = true
			case owner == "":
				return fmt.Errorf("must specify %q label with cluster name to create %s", clusterLabel, read.Kind)
			case made == nil || owner != made.name:
				return fmt.Errorf("cluster %q not found", owner)
			case read.Kind == "InstanceGroup":
				size := *cmp.Or(read.Spec.MinSize, new(1))
				made.groups = append(made.groups, group{name: read.Metadata.Name, role: storedRole(read.Spec.Role), size: size})
			}
		}
		return c.store(made)
	}
}
