package eks

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// Creates describes what the phases would create, without calling AWS.
func (p *Provider) Creates() []string {
	if p.isStatic() {
		return nil
	}
	o := p.options
	nodesName := eksaccount.NodesName(p.options.Run)
	var all []string
	add := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	if len(o.SubnetIDs) == 0 {
		blocks := vpcBlock
		if o.isIPv6() {
			blocks += ", and an IPv6 block"
		}
		add("vpc %s (%s), with an internet gateway and public subnets in two zones", p.name, blocks)
	}
	if o.PrivateSubnets {
		add("private subnets in two zones, with a route table, a nat gateway and its elastic ip")
	}
	if o.PrivateSubnets && o.isIPv6() {
		add("egress-only gateway %s", p.name)
	}
	for _, role := range p.roles() {
		if role.existing == "" {
			add("role %s, with %s", role.name, strings.Join(role.policies, ", "))
		}
	}
	if o.ClusterLogging {
		add("log group %s", eksaccount.LogGroupName(o.Run))
	}
	add("cluster %s, Kubernetes %s", p.name, cmp.Or(o.KubernetesVersion, "at EKS's default version"))
	for _, a := range p.addons {
		add("add-on %s, %s the nodes", a, momentOf(a.Name))
	}
	if p.mayNeedIdentities() && o.AddonRoleARN == "" {
		add("a role and a pod identity association for each service account of an add-on that needs IAM rights")
	} else if p.mayNeedIdentities() {
		add("a pod identity association for each service account of an add-on that needs IAM rights")
	}
	nodes := text.Count(o.Nodes, "node")
	if len(o.InstanceTypes) > 0 {
		nodes += " of " + strings.Join(o.InstanceTypes, " or ")
	}
	switch {
	case o.AutoMode:
		add("Auto Mode node pool %s: %s", poolName, nodes)
	case o.UnmanagedNodes:
		add("instance profile and launch template %s, and an access entry for the node role", nodesName)
		add("auto scaling group %s: %s, from %s", nodesName, nodes, cmp.Or(o.AMI, "the newest EKS-optimized image"))
	default:
		add("node group %s: %s, %s", nodesName, nodes, p.amiType())
	}
	if o.UpgradeTo != "" {
		add("new nodes in place of those, for the upgrade to Kubernetes %s", o.UpgradeTo)
	}
	return all
}
