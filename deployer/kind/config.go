package kind

import (
	"bytes"
	"cmp"
	"fmt"
	"os"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
)

const configVersion = "kind.x-k8s.io/v1alpha4"

// loadConfig returns the file, if there is one, with the other options and kind's defaults put in.
func loadConfig(options Options) (*v1alpha4.Cluster, error) {
	config := &v1alpha4.Cluster{}
	if options.Config != "" {
		encoded, err := os.ReadFile(options.Config)
		if err != nil {
			return nil, fmt.Errorf("the kind config: %w", err)
		}
		decoder := yaml.NewDecoder(bytes.NewReader(encoded))
		decoder.KnownFields(true)
		if err := decoder.Decode(config); err != nil {
			return nil, fmt.Errorf("%s: %w", options.Config, err)
		} else if config.Kind != "Cluster" || config.APIVersion != configVersion {
			return nil, fmt.Errorf("%s must have kind: Cluster and apiVersion: %s", options.Config, configVersion)
		}
	}
	config.Name = cmp.Or(options.Name, config.Name)
	if len(config.Nodes) == 0 {
		config.Nodes = []v1alpha4.Node{{Role: v1alpha4.ControlPlaneRole}}
		for range options.Nodes {
			config.Nodes = append(config.Nodes, v1alpha4.Node{Role: v1alpha4.WorkerRole})
		}
	}
	v1alpha4.SetDefaultsCluster(config)
	for i, node := range config.Nodes {
		if node.Role != v1alpha4.ControlPlaneRole && node.Role != v1alpha4.WorkerRole {
			return nil, fmt.Errorf("%s: a node's role is control-plane or worker, not %q", options.Config, node.Role)
		}
		config.Nodes[i].Image = cmp.Or(options.nodeImage(), node.Image)
	}
	if workers := count(config, v1alpha4.WorkerRole); options.Nodes != 0 && workers != options.Nodes {
		return nil, fmt.Errorf("--nodes is %d, but the workers in %s number %d", options.Nodes, options.Config, workers)
	} else if workers == len(config.Nodes) {
		return nil, fmt.Errorf("%s lists no control-plane node", options.Config)
	}
	return config, nil
}

func count(config *v1alpha4.Cluster, role v1alpha4.NodeRole) (found int) {
	for _, node := range config.Nodes {
		if node.Role == role {
			found++
		}
	}
	return found
}

// containerCount includes the load balancer that kind puts before several control planes.
func containerCount(config *v1alpha4.Cluster) int {
	if count(config, v1alpha4.ControlPlaneRole) > 1 {
		return len(config.Nodes) + 1
	}
	return len(config.Nodes)
}
