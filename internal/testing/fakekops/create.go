package fakekops

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// inertCreateFlags are those of create cluster that take a value and change nothing here, by the kops that first has them.
var inertCreateFlags = map[string]string{
	"1.0": `add admin-access api-loadbalancer-type api-public-name api-ssl-certificate authorization azure-admin-user
		azure-resource-group-name azure-route-table-name azure-subscription-id azure-tenant-id bastion-image channel config-base
		container-runtime control-plane-image control-plane-security-groups control-plane-size control-plane-tenancy
		control-plane-volume-size control-plane-zones dns-zone etcd-clusters etcd-storage-type gce-service-account
		kubernetes-feature-gates master-count master-image master-public-name master-security-groups master-size master-tenancy
		master-volume-size master-zones network-cidr network-id node-image node-security-groups node-size node-tenancy node-volume-size
		os-dns-servers os-ext-net os-ext-subnet os-lb-floating-subnet os-network os-octavia-provider override project set
		spotinst-orientation spotinst-product ssh-access subnets unset utility-subnets vpc`,
	"1.35": "discovery-service",
	"1.36": "control-plane-volume-type node-volume-type",
	"1.37": "api-server-size etcd-size kcm-size scheduler-size",
}

const inertCreateSwitches = "associate-public-ip disable-subnet-tags encrypt-etcd-storage ipv6 os-kubelet-ignore-az os-octavia"

func (c *command) acceptCreateFlags() {
	for first, names := range inertCreateFlags {
		if c.since(first) {
			c.accept(strings.Fields(names)...)
		}
	}
	for name := range strings.FieldsSeq(inertCreateSwitches) {
		c.flags.Bool(name, false, "")
	}
	c.flags.StringP("topology", "t", "", "")
	if !c.since("1.37") {
		c.accept("api-loadbalancer-class")
	}
}

func (c *command) create() func(context.Context) error {
	zones := c.flags.StringSlice("zones", nil, "")
	cloud := c.flags.String("cloud", "", "")
	release := c.flags.String("kubernetes-version", "1.33.4", "")
	key := c.flags.String("ssh-public-key", "", "")
	nodes := c.flags.Int("node-count", 1, "")
	masters := c.flags.Int("control-plane-count", 1, "")
	labels := c.flags.String("cloud-labels", "", "")
	networking := c.flags.String("networking", "cilium", "")
	bastion := c.flags.Bool("bastion", false, "")
	image := c.flags.String("image", "", "")
	dns := c.flags.String("dns", "", "")
	discovery := c.flags.String("discovery-store", "", "")
	manager := c.flags.String("instance-manager", "", "")
	apart := map[role]*int{apiServer: c.flags.Int("api-server-count", 0, "")}
	if c.since("1.37") {
		for flag, one := range map[string]role{"etcd-count": etcd, "scheduler-count": scheduler, "kcm-count": controllerManager} {
			apart[one] = c.flags.Int(flag, 0, "")
		}
	}
	c.acceptCreateFlags()
	return func(context.Context) error {
		if _, err := os.Stat(*key); err != nil && *key != "" {
			return fmt.Errorf("error reading SSH key file: %w", err)
		}
		switch {
		case len(*zones) == 0:
			return errors.New("must specify at least one zone for the cluster (use --zones)")
		case *dns == "public" && strings.HasSuffix(c.at.name, ".k8s.local") && c.since("1.37"):
			return errors.New("gossip DNS is no longer supported")
		case *manager == "karpenter" && *discovery == "":
			return errors.New("karpenter requires --discovery-store")
		}
		made := newCluster(c.Cloud, c.at.name)
		made.cloudProvider = *cloud
		made.release = *release
		made.image = *image
		made.discovery = *discovery
		made.hasCNI = *networking != "cni" && *networking != "external"
		made.listsGroupLabel = c.since("1.36")
		made.labels = map[string]string{}
		for label := range strings.SplitSeq(*labels, ",") {
			if key, value, ok := strings.Cut(label, "="); ok {
				made.labels[key] = value
			}
		}
		made.groups = []group{{name: "control-plane-" + (*zones)[0], role: controlPlane, size: *masters}}
		for i, zone := range *zones {
			made.groups = append(made.groups, group{name: "nodes-" + zone, role: worker, size: (*nodes + len(*zones) - 1 - i) / len(*zones)})
		}
		for one, size := range apart {
			if *size > 0 {
				made.groups = append(made.groups, group{name: one.flag + "-" + (*zones)[0], role: one, size: *size})
			}
		}
		if *bastion {
			made.groups = append(made.groups, group{name: "bastions", role: bastionRole, size: 1})
		}
		return c.store(made)
	}
}

func (c *command) store(made *cluster) error {
	at := location{c.at.store, made.name}
	if c.all()[at] != nil {
		return fmt.Errorf("cluster %q already exists; use 'kops update cluster' to apply changes", made.name)
	}
	cutShort := c.Has(SpecCutShort)
	if cutShort {
		made.groups = nil
	}
	c.mu.Lock()
	// kops keeps whole seconds, and tests make clusters faster than that.
	c.clock = c.clock.Add(time.Second)
	made.created = c.clock
	c.clusters[at] = made
	c.mu.Unlock()
	// Deleting a cluster leaves the second behind, as etcd's backups can be.
	err := c.s3.use(at.store, func(keys map[string]bool) {
		keys[at.name+"/config"] = true
		keys[at.name+"/backups/etcd"] = true
	})
	if cutShort {
		return errors.New("error writing instance group: RequestTimeout")
	}
	c.say("Cluster configuration has been created.")
	return err
}
