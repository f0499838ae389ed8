package kind

import (
	"errors"
	"fmt"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/kind/pkg/cluster/constants"

	"github.com/phasegate/phasegate/internal/cloud/userconfig"
)

// Creates describes the cluster for a dry run, under the names that kind gives. It does not ask the engine.
func (p *Provider) Creates() (all []string) {
	if p.options.Build {
		all = append(all, "image "+p.options.nodeImage())
	}
	if p.options.BuildOnly {
		return all
	}
	seen := map[v1alpha4.NodeRole]int{}
	for _, node := range p.config.Nodes {
		name := fmt.Sprintf("%s-%s", p.config.Name, node.Role)
		seen[node.Role]++
		if seen[node.Role] > 1 {
			name += fmt.Sprint(seen[node.Role])
		}
		all = append(all, fmt.Sprintf("container %s, from %s", name, node.Image))
	}
	if seen[v1alpha4.ControlPlaneRole] > 1 {
		all = append(all, fmt.Sprintf("container %s-%s", p.config.Name, constants.ExternalLoadBalancerNodeRoleValue))
	}
	return append(all, "the engine's kind network, unless it exists; down leaves it")
}

// Blockers joins what this machine lacks for the options that were given. It does not ask the engine.
func (p *Provider) Blockers() (err error) {
	if p.options.Build {
		_, err = p.options.buildRequest()
	}
	if path := p.options.ExportKubeconfig; path != "" {
		err = errors.Join(err, userconfig.Check(path))
	}
	return err
}
