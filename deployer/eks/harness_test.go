package eks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/cloud/janitor"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// newAccount has clusters that are only records, unless the config has Programs.
func newAccount(t *testing.T, config fakeaws.Config) fakeaws.Tested {
	account := fakeaws.ForTest(t, config)
	account.Setenv()
	t.Cleanup(func() {
		allowed := documentedActions(t, "Called")
		for _, call := range account.Calls() {
			if strings.Contains(call.Header.Get("User-Agent"), "app/phasegate") && !slices.Contains(allowed, call.Action) {
				t.Fatalf("the documented policy does not allow %s", call.Action)
			}
		}
	})
	return account
}

// run is one run directory. Each use of it is a new provider, as if in a new process.
type run struct {
	t *testing.T
	Options
	settle time.Duration

	mu       sync.Mutex
	progress phase.Progress
	said     strings.Builder
}

// newRun ends with a teardown, so that a failed test does not spoil the account for the next.
func newRun(t *testing.T, account fakeaws.Tested, options Options) *run {
	if options.Dir = t.TempDir(); options.Run == "" {
		options.Run = "r1"
	}
	r := &run{t: t, Options: options, settle: 50 * time.Millisecond}
	t.Cleanup(func() {
		if account.Intercept(nil); t.Failed() {
			_ = r.down() // the test has failed already
		}
	})
	return r
}

func (r *run) Progress() phase.Progress { return r.progress }

func (r *run) Save(progress phase.Progress) error {
	r.progress = maps.Clone(progress)
	return nil
}

func (r *run) hear(event report.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.said.WriteString(event.Message + "\n")
	for _, result := range event.Results {
		r.said.WriteString(result.Name + " " + result.State.String() + ": " + result.Reason + "\n")
	}
}

func (r *run) output() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.said.String()
}

// awaitOutput returns once phases that are running have said all these things.
func (r *run) awaitOutput(parts ...string) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		if said := r.output(); slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(said, part) }) {
			return fmt.Errorf("not all of %q are in:\n%s", parts, said)
		}
		return nil
	})
}

func (r *run) provider() *Provider {
	r.t.Helper()
	p, err := New(r.Options)
	testkit.Must(r.t, err)
	p.settle, p.patience = r.settle, 30*time.Second
	r.t.Cleanup(p.tokens.stop)
	return p
}

// act runs the phases without their gates, which need a control plane.
func (r *run) act(ctx context.Context, until string) error {
	p := r.provider()
	defer p.tokens.stop()
	phases := p.Phases()
	for i := range phases {
		phases[i].Gate = gate.Gate{}
	}
	return phase.Runner{Provider: p, Phases: phases, Journal: r, Events: r.hear}.Run(ctx, until)
}

func (r *run) mustAct() *run {
	r.t.Helper()
	testkit.Must(r.t, r.act(testkit.Context(r.t), ""))
	return r
}

func (r *run) up(until string) error {
	return phase.Runner{Provider: r.provider(), Journal: r, Events: r.hear}.Run(testkit.Context(r.t), until)
}

func (r *run) down() error {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	r.progress = nil
	return r.provider().Down(ctx, r.hear)
}

// janitor is the run as the janitor finds it, by its tags alone.
func (r *run) janitor() janitor.Run {
	r.t.Helper()
	ctx := testkit.Context(r.t)
	found, err := got(r.provider().connect(ctx)).Runs(ctx)
	testkit.Must(r.t, err)
	i := slices.IndexFunc(found, func(other janitor.Run) bool { return other.ID == r.Run })
	if i < 0 {
		r.t.Fatalf("the janitor does not find run %s", r.Run)
	}
	return found[i]
}

// ungated runs one phase's action, whatever it needs, and neither waits for its gate nor records it.
func (r *run) ungated(name string) error {
	phases := r.alone(name)
	phases[0].Gate = gate.Gate{}
	return phase.Runner{Provider: r.provider(), Phases: phases, Events: r.hear}.Run(testkit.Context(r.t), "")
}

func fails(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; wanted one with %q", parts)
	}
	testkit.Contains(t, err.Error(), parts...)
}

// got returns a call's reply. It is for setting a scene, where an error is a fault in the test.
func got[T any](reply T, err error) T {
	if err != nil {
		panic(err)
	}
	return reply
}

func eksOf(account fakeaws.Tested) *awseks.Client { return awseks.NewFromConfig(account.SDKConfig()) }

func mutations(calls []fakeaws.Call) (actions []string) {
	for _, call := range calls {
		if call.Mutates() {
			actions = append(actions, call.Action)
		}
	}
	return actions
}

// strangersNetwork makes a VPC with a subnet in each zone, all with these tags.
func strangersNetwork(t *testing.T, account fakeaws.Tested, zones []string, tags ...string) (vpc *string, subnets []string) {
	ctx := t.Context()
	vpc = got(account.EC2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: aws.String(vpcBlock), TagSpecifications: fakeaws.TagsFor(ec2types.ResourceTypeVpc, tags...)})).Vpc.VpcId
	got(account.EC2.ModifyVpcAttribute(ctx, &ec2.ModifyVpcAttributeInput{VpcId: vpc, EnableDnsHostnames: enabled}))
	for i, zone := range zones {
		subnets = append(subnets, *got(account.EC2.CreateSubnet(ctx, &ec2.CreateSubnetInput{
			VpcId: vpc, AvailabilityZone: aws.String(fakeaws.Region + zone), CidrBlock: &subnetBlocks[i], TagSpecifications: fakeaws.TagsFor(ec2types.ResourceTypeSubnet, tags...),
		})).Subnet.SubnetId)
	}
	return vpc, subnets
}

func mainRouteTable(t *testing.T, account fakeaws.Tested, vpc *string) ec2types.RouteTable {
	filters := []ec2types.Filter{eksaccount.Filter("vpc-id", *vpc), eksaccount.Filter("association.main", "true")}
	return got(account.EC2.DescribeRouteTables(t.Context(), &ec2.DescribeRouteTablesInput{Filters: filters})).RouteTables[0]
}

// sent is the content of every call of an action.
func sent(account fakeaws.Tested, action string) (content string) {
	for _, call := range account.Calls() {
		if call.Action == action {
			content += call.Content + "\n"
		}
	}
	return content
}
