package fakekops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"
)

func (c *command) edit() func(context.Context) error {
	settings := c.flags.StringArray("set", nil, "")
	removed := c.flags.StringArray("unset", nil, "")
	return c.onCluster(func(_ context.Context, found *cluster) error {
		for _, field := range *removed {
			if field != "cluster.spec.cloudLabels" {
				return fmt.Errorf("the fake cannot unset %q", field)
			}
			found.change(func(s *status) { s.labels = nil })
		}
		for _, setting := range *settings {
			release, ok := strings.CutPrefix(setting, "cluster.spec.kubernetesVersion=")
			if !ok {
				return fmt.Errorf("the fake cannot set %q", setting)
			}
			found.change(func(s *status) { s.release = release })
		}
		return nil
	})
}

// editGroup takes the group as its argument, and the cluster from --name.
func (c *command) editGroup() func(context.Context) error {
	settings := c.flags.StringSlice("set", nil, "")
	return c.onCluster(func(_ context.Context, found *cluster) error {
		i := slices.IndexFunc(found.snapshot().groups, func(g group) bool { return g.name == c.flags.Arg(0) })
		if i < 0 {
			return fmt.Errorf("InstanceGroup %q not found", c.flags.Arg(0))
		}
		for _, setting := range *settings {
			field, value, ok := strings.Cut(setting, "=")
			if !ok || !strings.HasPrefix(field, "spec.") {
				return fmt.Errorf("unhandled field: %q", setting)
			}
			if size, err := strconv.Atoi(value); err == nil && field == "spec.minSize" {
				found.change(func(s *status) { s.groups[i].size = size })
			}
		}
		return nil
	})
}

type metadata struct {
	Name    string            `json:"name"`
	Created time.Time         `json:"creationTimestamp,omitzero"`
	Labels  map[string]string `json:"labels,omitempty"`
}

type object[Spec any] struct {
	APIVersion string   `json:"apiVersion,omitempty"`
	Kind       string   `json:"kind,omitempty"`
	Metadata   metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
}

const apiVersion = "kops.k8s.io/v1alpha2"

type clusterSpec struct {
	KubernetesVersion string            `json:"kubernetesVersion"`
	CloudProvider     string            `json:"cloudProvider"`
	CloudLabels       map[string]string `json:"cloudLabels,omitempty"`
}

type groupSpec struct {
	Role    string `json:"role"`
	MinSize *int   `json:"minSize,omitempty"`
}

func (c *command) getClusters() func(context.Context) error {
	format := c.flags.StringP("output", "o", "table", "")
	full := c.flags.Bool("full", false, "")
	return func(context.Context) error {
		if *full {
			c.say("//\n//   WARNING: Do not use a '--full' cluster specification to define a Kubernetes installation.\n//")
		}
		var objects []object[clusterSpec]
		for at, found := range c.all() {
			if s := found.snapshot(); at == c.at || at == (location{c.at.store, at.name}) && c.at.name == "" {
				spec := clusterSpec{s.release, found.cloudProvider, s.labels}
				objects = append(objects, object[clusterSpec]{apiVersion, "Cluster", metadata{Name: at.name, Created: found.created}, spec})
			}
		}
		slices.SortFunc(objects, func(a, b object[clusterSpec]) int { return strings.Compare(a.Metadata.Name, b.Metadata.Name) })
		switch {
		case len(objects) == 0 && c.at.name == "":
			return errors.New("no clusters found")
		case len(objects) == 0:
			return fmt.Errorf("cluster not found %q", c.at.name)
		case c.at.name != "":
			return c.print(*format, objects[0])
		}
		return c.print(*format, objects)
	}
}

func (c *command) getGroups() func(context.Context) error {
	format := c.flags.StringP("output", "o", "table", "")
	return c.onCluster(func(_ context.Context, found *cluster) error {
		var objects []object[groupSpec]
		for _, g := range found.snapshot().groups {
			spec := groupSpec{g.role.stored, &g.size}
			if c.Has(SizesAbsent) {
				spec.MinSize = nil
			}
			objects = append(objects, object[groupSpec]{apiVersion, "InstanceGroup", metadata{Name: g.name, Created: found.created}, spec})
		}
		switch len(objects) {
		case 0:
			return errors.New("no InstanceGroup objects found")
		case 1:
			return c.print(*format, objects[0])
		}
		return c.print(*format, objects)
	})
}

func (c *command) print(format string, value any) error {
	marshal := json.Marshal
	switch format {
	case "table":
		c.say("NAME\t%v", value) // only for people, so the columns do not matter
		return nil
	case "yaml":
		marshal = yaml.Marshal
	}
	encoded, err := marshal(value)
	c.stdout.Write(encoded)
	return err
}
