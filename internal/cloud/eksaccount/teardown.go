package eksaccount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/text"
)

// The kinds of resource that a run creates itself, as messages and journals name them.
const (
	VPC             = "vpc"
	Subnet          = "subnet"
	Gateway         = "internet gateway"
	Role            = "role"
	InstanceProfile = "instance profile"
	LaunchTemplate  = "launch template"
	ScalingGroup    = "auto scaling group"
	Cluster         = "cluster"
	NodeGroup       = "node group"
	Address         = "elastic ip"
	NATGateway      = "nat gateway"
	EgressGateway   = "egress-only gateway"
	RouteTable      = "route table"
	LogGroup        = "log group"
)

// resource is something to delete.
type resource struct {
	id   string
	tags Tags
	// state says why it is still there.
	state string
	// remove is nil while there is nothing to do but wait.
	remove func(context.Context) error
}

// kind is one step of a teardown.
type kind struct {
	name string
	list func(*footprint, context.Context) ([]resource, error)
	// patience is how long one may take to go.
	patience time.Duration
	// tagged kinds carry our tags, and can be listed for every run at once. The others are made by a cluster.
	tagged bool
	// bearing kinds need the roles until they have gone: EKS cleans up through them.
	bearing bool
	// early is a first try at a kind that comes again.
	early bool
	// loose kinds hold nothing else up if they stay.
	loose bool
	// rare kinds are in few runs, so credentials may lack the right to list them. That is only a warning, unless one is expected.
	rare bool
}

// excuses reports whether a failure to list the kind is no error.
func (k kind) excuses(err error) bool { return k.rare && IsDenied(err) }

// kinds are in the order of deletion.
var kinds = []kind{
	{name: NodeGroup, list: (*footprint).nodeGroups, patience: 25 * time.Minute, bearing: true},
	{name: ScalingGroup, list: (*footprint).scalingGroups, patience: 15 * time.Minute, tagged: true},
	{name: "fargate profile", list: (*footprint).fargateProfiles, patience: 15 * time.Minute, bearing: true, rare: true},
	// They hold network interfaces.
	{name: "instance", list: (*footprint).instances, patience: 10 * time.Minute, early: true},
	// One that is left keeps EKS from deleting the cluster's security group.
	{name: "network interface", list: (*footprint).interfaces, patience: 10 * time.Minute, early: true},
	{name: Cluster, list: (*footprint).clusters, patience: 25 * time.Minute, tagged: true, bearing: true},
	// Only now is there no controller left to make them again.
	{name: "instance", list: (*footprint).instances, patience: 10 * time.Minute},
	{name: "load balancer", list: (*footprint).loadBalancers, patience: 5 * time.Minute},
	{name: "target group", list: (*footprint).targetGroups, patience: 5 * time.Minute, loose: true},
	{name: "volume", list: (*footprint).volumes, patience: 5 * time.Minute, loose: true},
	{name: LaunchTemplate, list: (*footprint).launchTemplates, patience: time.Minute, tagged: true, loose: true},
	{name: "vpc endpoint", list: (*footprint).endpoints, patience: 10 * time.Minute, rare: true},
	{name: NATGateway, list: (*footprint).natGateways, patience: 10 * time.Minute, tagged: true, rare: true},
	{name: Address, list: (*footprint).addresses, patience: 5 * time.Minute, tagged: true, rare: true, loose: true},
	{name: "network interface", list: (*footprint).interfaces, patience: 5 * time.Minute},
	{name: "security group", list: (*footprint).securityGroups, patience: 10 * time.Minute},
	{name: RouteTable, list: (*footprint).routeTables, patience: time.Minute, tagged: true},
	{name: EgressGateway, list: (*footprint).egressGateways, patience: time.Minute, tagged: true, rare: true},
	{name: Gateway, list: (*footprint).gateways, patience: 10 * time.Minute, tagged: true},
	{name: Subnet, list: (*footprint).subnets, patience: 10 * time.Minute, tagged: true},
	{name: VPC, list: (*footprint).vpcs, patience: 5 * time.Minute, tagged: true},
	// As late as can be, since EKS makes it again for as long as it has logs to deliver.
	{name: LogGroup, list: (*footprint).logGroups, patience: time.Minute, tagged: true, rare: true, loose: true},
	{name: Role, list: (*footprint).roles, patience: time.Minute, tagged: true},
	// After the roles, whose deletion may leave one empty.
	{name: InstanceProfile, list: (*footprint).instanceProfiles, patience: time.Minute, tagged: true},
}

// footprint is where a run's resources may be. With an empty run, it lists the tagged kinds of every run.
type footprint struct {
	*Account
	run string
	// cluster is nil unless it exists and is ours.
	cluster *ekstypes.Cluster
	name    nameHolder
	ownVPCs []string
	// balancerTags remembers, by id, the tags of load balancers and target groups.
	balancerTags map[string]Tags
}

// usedVPCs are where the cluster may have made something. It is empty if that is not known.
func (f *footprint) usedVPCs() []string {
	if len(f.ownVPCs) == 0 && f.cluster != nil && f.cluster.ResourcesVpcConfig != nil && f.cluster.ResourcesVpcConfig.VpcId != nil {
		return []string{*f.cluster.ResourcesVpcConfig.VpcId}
	}
	return f.ownVPCs
}

func (f *footprint) isAutoMode() bool {
	return f.cluster != nil && f.cluster.ComputeConfig != nil && aws.ToBool(f.cluster.ComputeConfig.Enabled)
}

// nameHolder is whose the name of the run's cluster is, and so whose the resources are that bear it.
type nameHolder int

const (
	// nameUnknown is for a cluster that could not be described.
	nameUnknown nameHolder = iota
	// nameOurs includes a name that no cluster has.
	nameOurs
	nameTaken
)

// footprintOf returns what it could learn even with an error.
func (a *Account) footprintOf(ctx context.Context, run string) (*footprint, error) {
	f := &footprint{Account: a, run: run, balancerTags: map[string]Tags{}}
	cluster, clusterErr := a.Cluster(ctx, Name(run))
	switch {
	case clusterErr != nil:
	case cluster == nil || a.Owns(run, cluster.Tags):
		f.cluster = cluster
		f.name = nameOurs
	default:
		f.name = nameTaken
	}
	vpcs, err := a.VPCs(ctx, run)
	for _, vpc := range vpcs {
		f.ownVPCs = append(f.ownVPCs, aws.ToString(vpc.VpcId))
	}
	return f, errors.Join(clusterErr, err)
}

// clusterTagKeys are where EKS and the AWS controllers put the name of the cluster that they work for.
var clusterTagKeys = []string{
	"aws:eks:cluster-name", "eks:cluster-name", "eks:eks-cluster-name",
	"elbv2.k8s.aws/cluster", "cluster.k8s.amazonaws.com/name", "KubernetesCluster",
}

// ownedKey is the tag whose value is "owned" on what lives and dies with the cluster.
func (f *footprint) ownedKey() string { return "kubernetes.io/cluster/" + Name(f.run) }

// madeByCluster reports whether our cluster made a resource. One that it only shares is not ours.
func (f *footprint) madeByCluster(tags Tags, vpc *string) bool {
	name := Name(f.run)
	marked := tags[f.ownedKey()] == "owned" || slices.ContainsFunc(clusterTagKeys, func(key string) bool { return tags[key] == name })
	return marked && (f.name == nameOurs || slices.Contains(f.ownVPCs, aws.ToString(vpc)))
}

// Expected is a resource that may exist although AWS does not list it yet.
type Expected struct {
	Kind string
	// Until is when AWS would list it, if it existed.
	Until time.Time
}

// Teardown deletes a run by its tags.
type Teardown struct {
	// Run is the id in the tags of what is to be deleted. It is required.
	Run string
	// Expected are resources to wait for, since AWS may not list them yet. Empty trusts the lists.
	Expected []Expected
	// Patience replaces each kind's own. Zero keeps those.
	Patience time.Duration
}

// Delete goes on past errors. Its own names whatever is left.
func (t Teardown) Delete(ctx context.Context, account *Account, events report.Sink) error {
	if t.Run == "" {
		return errors.New("a teardown needs a run") // or it would match them all
	}
	t.awaitExpected(ctx, account, events)
	var left []string
	var f *footprint
	if err := Await(ctx, events, "the cluster and its VPC", func() (_ string, err error) {
		f, err = account.footprintOf(ctx, t.Run)
		return "", err
	}); err != nil {
		left = append(left, "perhaps more, since not all could be listed: "+err.Error())
	}
	f.vacate(ctx, events)
	// keep says, by kind, why it must stay for now.
	stuck := false
	keep := map[string]string{}
	const leadsJanitor = "its tags lead the janitor to what is left"
	const clusterLogs = "EKS would make it again, without tags"
	if f.name == nameUnknown {
		keep[LogGroup] = clusterLogs
		keep[Cluster] = "what it has made could not be found at first"
		keep[Role] = leadsJanitor
	}
	for _, k := range kinds {
		if k.early && (f.name == nameUnknown || f.isAutoMode()) {
			continue // it would wait for nodes that nothing has deleted
		}
		k.rare = k.rare && !slices.ContainsFunc(t.Expected, func(e Expected) bool { return e.Kind == k.name })
		k.patience = cmp.Or(t.Patience, k.patience)
		remaining := f.sweep(ctx, events, k, stuck, keep[k.name])
		if len(remaining) == 0 || k.early {
			continue
		}
		left = append(left, remaining...)
		stuck = stuck || !k.loose
		if k.bearing {
			keep[Role] = "EKS needs it to delete the cluster"
			keep[LogGroup] = clusterLogs
		} else if !k.tagged {
			keep[Role] = cmp.Or(keep[Role], leadsJanitor)
		}
	}
	if len(left) == 0 {
		events.Notef("run %s has nothing left in %s of account %s", t.Run, f.Region, f.Caller.AccountID)
		return nil
	}
	return fmt.Errorf("run %s has resources left in %s of account %s:\n  %s",
		t.Run, f.Region, f.Caller.AccountID, strings.Join(append(left, f.blockers(ctx)...), "\n  "))
}

// awaitExpected keeps a teardown from overtaking a creation, since AWS lists what is new only after a moment.
func (t Teardown) awaitExpected(ctx context.Context, account *Account, events report.Sink) {
	for _, k := range kinds {
		expected := slices.DeleteFunc(slices.Clone(t.Expected), func(e Expected) bool { return e.Kind != k.name || !k.tagged })
		// The sweep meets any error again, and reports it.
		_ = Await(ctx, events, k.name, func() (string, error) {
			if !slices.ContainsFunc(expected, func(e Expected) bool { return time.Now().Before(e.Until) }) {
				return "", nil
			}
			found, err := k.list(&footprint{Account: account, run: t.Run}, ctx)
			if len(found) >= len(expected) {
				return "", nil
			}
			return "one may have just been created, and is not listed yet", err
		})
	}
}

// sweep deletes one kind until none is listed, and returns those that stay.
// Once something earlier is stuck, it does not wait for what that may be blocking.
func (f *footprint) sweep(ctx context.Context, events report.Sink, k kind, stuck bool, keepBecause string) (left []string) {
	deadline := time.Now().Add(k.patience)
	hopeless := map[string]string{}
	announced := map[string]bool{}
	err := Await(ctx, events, k.name+"s", func() (string, error) {
		found, err := k.list(f, ctx)
		if k.excuses(err) {
			events.Warnf("any %s of the run is left, since none can be listed: %s", k.name, Reason(err))
			return "", nil
		} else if stuck && isOutage(err) {
			return "", errors.New(Reason(err)) // or each kind would wait out the same outage
		} else if err != nil {
			return "", err
		}
		var awaited []string
		left = nil
		for _, r := range found {
			state := cmp.Or(r.state, "still listed")
			if keepBecause != "" {
				hopeless[r.id] = "kept, because " + keepBecause
			} else if r.remove != nil && hopeless[r.id] == "" {
				switch err := UnlessGone(r.remove(ctx)); {
				case err == nil && !announced[r.id]:
					announced[r.id] = true
					events.Notef("deleting %s %s", k.name, r.id)
				case isBusy(err), !stuck && (isBlocked(err) || isOutage(err)):
					state = Reason(err)
				case err != nil:
					hopeless[r.id] = err.Error()
				}
			}
			left = append(left, text.Line(fmt.Sprintf("%s %s: %s", k.name, r.id, cmp.Or(hopeless[r.id], state))))
			if hopeless[r.id] == "" {
				awaited = append(awaited, r.id+": "+state)
			}
		}
		acted := slices.ContainsFunc(found, func(r resource) bool { return announced[r.id] })
		if time.Now().After(deadline) || stuck && !acted && !k.tagged {
			return "", nil
		}
		return strings.Join(awaited, "; "), nil
	})
	if err != nil {
		left = append(left, "perhaps "+text.Line(err.Error()))
	}
	return left
}
