package fakeaws

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
)

// kubernetesVersions are only labels: every control plane runs the programs that the fake was given.
var kubernetesVersions = []string{"1.32", "1.33", "1.34"}

const defaultKubernetes = "1.34"

func describeClusterVersions(r *http.Request) (object, error) {
	var versions []object
	for _, version := range kubernetesVersions {
		status := "STANDARD_SUPPORT"
		if version == kubernetesVersions[0] {
			status = "EXTENDED_SUPPORT"
		}
		versions = append(versions, object{"clusterVersion": version, "defaultVersion": version == defaultKubernetes, "versionStatus": status})
	}
	return page(r, "clusterVersions", versions), nil
}

type cluster struct {
	lifecycle
	Name      string `json:"name"`
	ARN       string `json:"arn"`
	Version   string `json:"version"`
	RoleARN   string `json:"roleArn"`
	Endpoint  string `json:"endpoint,omitempty"`
	Authority struct {
		Data string `json:"data,omitempty"`
	} `json:"certificateAuthority"`
	VPC struct {
		ID            string   `json:"vpcId"`
		Subnets       []string `json:"subnetIds"`
		SecurityGroup string   `json:"clusterSecurityGroupId,omitempty"`
	} `json:"resourcesVpcConfig"`
	Network struct {
		Family    string `json:"ipFamily,omitempty"`
		IPv4      string `json:"serviceIpv4Cidr,omitempty"`
		IPv6      string `json:"serviceIpv6Cidr,omitempty"`
		Balancing toggle `json:"elasticLoadBalancing"`
	} `json:"kubernetesNetworkConfig"`
	Access struct {
		Mode string `json:"authenticationMode"`
	} `json:"accessConfig"`
	Bootstrap *bool `json:"bootstrapSelfManagedAddons,omitempty"`
	Compute   struct {
		toggle
		Pools []string `json:"nodePools,omitempty"`
		Role  string   `json:"nodeRoleArn,omitempty"`
	} `json:"computeConfig"`
	Storage struct {
		Block toggle `json:"blockStorage"`
	} `json:"storageConfig"`
	Logging struct {
		Setups []struct {
			toggle
			Types []string `json:"types"`
		} `json:"clusterLogging"`
	} `json:"logging"`

	updates []*update
	// profiles are the Fargate profiles' states, by name.
	profiles map[string]string
	// pools are the instances that Auto Mode has launched, by node pool.
	pools      map[string][]machine
	plane      *plane
	interfaces []string
	addons     map[string]*addon
	groups     map[string]*nodeGroup
	// entries are the access entries' types, by principal.
	entries map[string]string
}

type toggle struct {
	Enabled bool `json:"enabled"`
}

func (c *cluster) isIPv6() bool { return c.Network.Family == "ipv6" }

func (c *cluster) services() string { return cmp.Or(c.Network.IPv6, c.Network.IPv4) }

func (c *cluster) isBootstrapped() bool { return c.Bootstrap == nil || *c.Bootstrap }

// ownerTags are those that EKS puts on what it makes in EC2.
func (c *cluster) ownerTags(kind types.ResourceType, more ...string) []types.TagSpecification {
	return TagsFor(kind, append(more, "aws:eks:cluster-name", c.Name, "kubernetes.io/cluster/"+c.Name, "owned")...)
}

// TagsFor makes EC2 tags of keys and values in turn.
func TagsFor(kind types.ResourceType, pairs ...string) []types.TagSpecification {
	specification := types.TagSpecification{ResourceType: kind}
	for pair := range slices.Chunk(pairs, 2) {
		specification.Tags = append(specification.Tags, types.Tag{Key: &pair[0], Value: &pair[1]})
	}
	return []types.TagSpecification{specification}
}

var nameForm = regexp.MustCompile(`^[0-9A-Za-z][A-Za-z0-9_-]{0,99}$`)

func (a *AWS) createCluster(r *http.Request) (object, error) {
	c, err := decode[cluster](r)
	if err != nil {
		return nil, err
	}
	c.Version = cmp.Or(c.Version, defaultKubernetes)
	c.Access.Mode = cmp.Or(c.Access.Mode, "CONFIG_MAP")
	switch existing := a.clusters[c.Name]; {
	case existing != nil && existing.replays(c.lifecycle):
		return object{"cluster": existing}, nil
	case existing != nil:
		return nil, inUse("Cluster already exists with name: %s", c.Name)
	case !nameForm.MatchString(c.Name):
		return nil, invalid("The name parameter contains invalid characters")
	case !slices.Contains(kubernetesVersions, c.Version):
		return nil, invalid("unsupported Kubernetes version")
	}
	subnetsErr := a.checkSubnets(r.Context(), c)
	roleErr := a.checkRole(r.Context(), c.RoleARN, "eks.amazonaws.com", "AmazonEKSClusterPolicy")
	if err := cmp.Or(subnetsErr, roleErr, a.checkAutoMode(r.Context(), c)); err != nil {
		return nil, err
	}
	c.ARN = fmt.Sprintf("arn:aws:eks:%s:%s:cluster/%s", Region, Account, c.Name)
	c.CreatedAt = time.Now().Unix()
	if c.isIPv6() {
		c.Network.IPv6 = "fd12:3456:789a::/108" // only a label, like the version
	} else {
		c.Network.IPv4 = "10.96.0.0/16"
	}
	c.profiles = map[string]string{}
	c.pools = map[string][]machine{}
	c.addons = map[string]*addon{}
	c.groups = map[string]*nodeGroup{}
	c.entries = map[string]string{}
	c.plane, err = a.startPlane(c.Name, c.Version)
	if err != nil {
		return nil, err
	}
	c.become(creating)
	a.clusters[c.Name] = c
	a.later(func(ctx context.Context) (bool, error) { return a.activate(ctx, c) })
	return object{"cluster": c}, nil
}

func (a *AWS) checkSubnets(ctx context.Context, c *cluster) error {
	out, err := a.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: c.VPC.Subnets})
	if err != nil || len(c.VPC.Subnets) == 0 {
		return invalid("The subnet ID '%s' does not exist", strings.Join(c.VPC.Subnets, ","))
	}
	zones := map[string]bool{}
	for _, subnet := range out.Subnets {
		if c.isIPv6() && (len(subnet.Ipv6CidrBlockAssociationSet) == 0 || !aws.ToBool(subnet.AssignIpv6AddressOnCreation)) {
			return invalid("Subnet %s must have an IPv6 block and assign IPv6 addresses", *subnet.SubnetId)
		}
		c.VPC.ID = *subnet.VpcId
		zones[*subnet.AvailabilityZone] = true
	}
	if bad := a.behaviour.BadZone; zones[bad] {
		refused := refusal(http.StatusBadRequest, "UnsupportedAvailabilityZoneException",
			"Cannot create cluster '%s' because EKS does not support creating control plane instances in %s", c.Name, bad)
		refused.validZones = slices.DeleteFunc([]string{Region + "a", Region + "b", Region + "c"}, func(zone string) bool { return zone == bad })
		return refused
	} else if len(zones) < 2 {
		return invalid("Subnets specified must be in at least two different AZs")
	}
	return nil
}

func (a *AWS) checkRole(ctx context.Context, arn, service, policy string) error {
	name := path.Base(arn)
	role, err := a.IAM.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	if err != nil || a.firstFew("role "+arn, a.behaviour.RoleLag) ||
		!strings.Contains(aws.ToString(role.Role.AssumeRolePolicyDocument), service) {
		return invalid("Role with arn: %s, could not be assumed because it does not exist or the trusted entity is not correct", arn)
	}
	if policy != "" && !a.hasPolicy(ctx, arn, policy) {
		return invalid("The provided role doesn't have the Amazon EKS Managed Policies associated with it. "+
			"Please ensure the following policy is attached: %s", policy)
	}
	return nil
}

func (a *AWS) activate(ctx context.Context, c *cluster) (bool, error) {
	if ready, err := c.plane.isReady(ctx); !ready {
		return false, err
	}
	group, err := a.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName: aws.String(fmt.Sprintf("eks-cluster-sg-%s-%d", c.Name, len(a.calls))), Description: aws.String("EKS created security group"),
		VpcId: &c.VPC.ID, TagSpecifications: c.ownerTags(types.ResourceTypeSecurityGroup),
	})
	if err != nil {
		return false, err
	}
	c.VPC.SecurityGroup = *group.GroupId
	for _, subnet := range c.VPC.Subnets {
		eni, err := a.EC2.CreateNetworkInterface(ctx, &ec2.CreateNetworkInterfaceInput{
			SubnetId:    &subnet,
			Groups:      []string{*group.GroupId},
			Description: aws.String("Amazon EKS " + c.Name),
		})
		if err != nil {
			return false, err
		}
		c.interfaces = append(c.interfaces, *eni.NetworkInterface.NetworkInterfaceId)
	}
	for _, offer := range catalogue {
		if offer.bootstrapped && c.isBootstrapped() {
			err = errors.Join(err, c.plane.apply(ctx, offer.manifests(offer.versionsFor(c.Version)[0])))
		}
	}
	err = errors.Join(err, c.plane.installHosted(ctx), a.deliverLogs(ctx, c), a.startAutoMode(ctx, c))
	if a.behaviour.GuardDuty {
		err = errors.Join(err, a.addGuardDuty(ctx, c))
	}
	c.Endpoint = c.plane.url
	c.Authority.Data = base64.StdEncoding.EncodeToString(c.plane.authority.Cert)
	c.become(active)
	a.runCloudController(c)
	return true, err
}

func (a *AWS) describeCluster(c *cluster, _ *http.Request) (object, error) {
	shown := *c
	if c.Status == deleting && a.firstFew("stale "+c.Token, a.behaviour.StaleReads) {
		shown.Status = active
	}
	return object{"cluster": shown}, nil
}

func (a *AWS) deleteCluster(c *cluster, _ *http.Request) (object, error) {
	switch {
	case c.Status == deleting:
		return object{"cluster": c}, nil
	case len(c.groups) > 0:
		return nil, inUse("Cluster has nodegroups attached: %v", slices.Sorted(maps.Keys(c.groups)))
	case len(c.profiles) > 0:
		return nil, inUse("Cluster has Fargate profiles attached: %v", slices.Sorted(maps.Keys(c.profiles)))
	case c.Status == creating, c.isUpdating(), a.firstFew("update "+c.Token, a.behaviour.HiddenUpdates):
		return nil, inUse("Cannot delete because cluster %s currently has an update in progress", c.Name)
	}
	c.become(deleting)
	a.later(func(ctx context.Context) (_ bool, err error) {
		c.plane.close()
		delete(a.clusters, c.Name)
		err = errors.Join(a.deleteInterfaces(ctx, c.interfaces), a.deliverLogs(ctx, c))
		for _, machines := range c.pools {
			err = errors.Join(err, a.terminate(ctx, machines))
		}
		// EKS says nothing when it has to leave the group behind.
		if a.checkUnused(ctx, c.VPC.SecurityGroup) == nil {
			_, deleteErr := a.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &c.VPC.SecurityGroup})
			err = errors.Join(err, deleteErr)
		}
		return true, err
	})
	return object{"cluster": c}, nil
}

func (a *AWS) createAccessEntry(c *cluster, r *http.Request) (object, error) {
	entry, err := decode[struct {
		Principal string `json:"principalArn"`
		Type      string `json:"type"`
	}](r)
	switch {
	case err != nil:
		return nil, err
	case c.Access.Mode == "CONFIG_MAP":
		return nil, refusal(http.StatusBadRequest, "InvalidRequestException",
			"The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation.")
	case c.entries[entry.Principal] != "":
		return nil, inUse("The specified access entry resource is already in use on this cluster.")
	case !strings.HasPrefix(entry.Principal, "arn:aws:iam:"), a.firstFew("entry "+entry.Principal, a.behaviour.RoleLag):
		return nil, invalid("The specified principalArn is invalid: invalid principal.")
	}
	c.entries[entry.Principal] = cmp.Or(entry.Type, "STANDARD")
	return object{"accessEntry": entry}, nil
}
