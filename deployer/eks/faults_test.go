package eks

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// mishap is what befalls one call.
type mishap struct {
	name  string
	fault fakeaws.Fault
	// kills ends the run there: no later call of it arrives.
	kills bool
}

var (
	denial       = mishap{name: "error", fault: fakeaws.Deny}
	serverError  = mishap{name: "server error", fault: fakeaws.ServerError}
	lostRequest  = mishap{name: "lost request", fault: fakeaws.LoseRequest}
	lostReply    = mishap{name: "lost reply", fault: fakeaws.LoseReply}
	killedAfter  = mishap{name: "kill", fault: fakeaws.LoseReply, kills: true}
	killedBefore = mishap{name: "kill before", fault: fakeaws.LoseRequest, kills: true}
)

type trial struct {
	mishap
	resumes bool
}

// shape is a kind of run.
type shape struct {
	name    string
	options Options
	// differs is an action that does something else here than in the shapes before it.
	differs string
	// inExistingVPC gives it subnets that are not its own.
	inExistingVPC bool
}

// shapes between them make every call of a bring-up or an upgrade that changes anything.
var shapes = []shape{
	{name: "managed", options: Options{Nodes: 1, Addons: []string{"vpc-cni", "coredns"}}},
	{name: "unmanaged", options: Options{Nodes: 1, UnmanagedNodes: true, LogBucket: "logs"}},
	{name: "private", options: Options{Nodes: 1, PrivateSubnets: true, IPFamily: "ipv6"}, differs: "iam:PutRolePolicy"},
	{name: "identity", options: Options{Nodes: 1, Addons: []string{ebsAddon}, ClusterLogging: true}, differs: "eks:CreateCluster"},
	{name: "auto", options: Options{Nodes: 1, AutoMode: true}, differs: "eks:CreateCluster"},
	{name: "upgrade", options: Options{Nodes: 1, UpgradeTo: "1.34"}},
	{name: "unmanaged-upgrade", options: Options{Nodes: 2, UnmanagedNodes: true, UpgradeTo: "1.34"}},
	{name: "existing-vpc", options: Options{Nodes: 1}, inExistingVPC: true},
}

// in makes what the shape needs to find in the account.
func (s shape) in(t *testing.T, account fakeaws.Tested) Options {
	if s.inExistingVPC {
		_, s.options.SubnetIDs = strangersNetwork(t, account, []string{"a", "b"}, "Name", "team")
	}
	return s.options
}

// addStrangers puts one of each tagged kind in the account, for another run whose id begins as ours does.
func addStrangers(t *testing.T, account fakeaws.Tested) {
	neighbour := newRun(t, account, Options{
		Run: "r1-next", Nodes: 1, UnmanagedNodes: true, PrivateSubnets: true, IPFamily: "ipv6", Addons: []string{ebsAddon}, ClusterLogging: true,
	}).mustAct()
	t.Cleanup(func() { testkit.Must(t, neighbour.down()) })
}

// patient gives a node group the time to wait for what it needs.
var patient = fakeaws.Behaviour{JoinTimeout: time.Minute}

// leastCalls keeps a test of every call from passing on none.
const leastCalls = 24

var requestToken = regexp.MustCompile(`ClientToken=[^&]*|"clientRequestToken":"[^"]*"`)

func TestARunSurvivesAFaultAtEveryCall(t *testing.T) {
	for i, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			if i > 0 {
				testkit.Long(t)
			}
			survivesFaults(t, s)
		})
	}
}

func survivesFaults(t *testing.T, s shape) {
	account := newAccount(t, fakeaws.Config{Behaviour: patient})
	options := s.in(t, account)
	before := account.List()
	clean := newRun(t, account, options).mustAct()
	whole := billed(account, before)
	testkit.Must(t, clean.down())
	for _, m := range []mishap{denial, lostReply, killedAfter} {
		t.Run(m.name, func(t *testing.T) {
			account, r := account.In(t), newRun(t, account, options)
			r.sufferEveryCall(account, m, func(ctx context.Context) error { return r.act(ctx, "") })
			if made := billed(account, before); !slices.Equal(made, whole) {
				t.Fatalf("it made %q, not %q", made, whole)
			}
			testkit.Must(t, r.down())
			account.IsAsItWas(before)
		})
	}
}

func TestATeardownSurvivesAFaultAtEveryCall(t *testing.T) {
	testkit.Long(t)
	account := newAccount(t, fakeaws.Config{})
	addStrangers(t, account)
	for _, s := range shapes {
		options := s.in(t, account)
		account.Behave(fakeaws.Behaviour{GuardDuty: !s.inExistingVPC, JoinTimeout: patient.JoinTimeout})
		before := account.List()
		for _, m := range []mishap{denial, lostReply, killedAfter} {
			t.Run(s.name+"/"+m.name, func(t *testing.T) {
				account, r := account.In(t), newRun(t, account, options).mustAct()
				r.sufferEveryCall(account, m, func(ctx context.Context) error { return r.provider().Down(ctx, r.hear) })
				account.IsAsItWas(before)
			})
		}
	}
}

// sufferEveryCall has a mishap befall each request the first time that it is sent, and repeats the work until it is done.
func (r *run) sufferEveryCall(account fakeaws.Tested, m mishap, work func(context.Context) error) {
	struck := map[string]bool{}
	for done := false; !done; {
		ctx, kill := context.WithCancel(testkit.Context(r.t))
		earlier := len(struck)
		account.Intercept(func(call fakeaws.Call) fakeaws.Fault {
			request := call.Action + requestToken.ReplaceAllString(call.Content, "")
			if ctx.Err() != nil {
				return fakeaws.LoseRequest
			} else if !call.Mutates() || struck[request] {
				return fakeaws.NoFault
			}
			if struck[request] = true; m.kills {
				kill()
			}
			return m.fault
		})
		err := work(ctx)
		account.Intercept(nil)
		kill()
		if done = err == nil; !done && len(struck) == earlier {
			r.t.Fatal(err)
		} else if !done {
			m.explains(r.t, err, "")
		}
	}
	if len(struck) < leastCalls/3 {
		r.t.Fatalf("only %d calls were struck", len(struck))
	}
}

// explains requires a run to have ended as it should after the mishap.
func (m mishap) explains(t *testing.T, err error, action string) {
	t.Helper()
	switch {
	case m == denial:
		fails(t, err, "not authorized to perform "+action)
	case m.kills:
		fails(t, err, "context canceled")
	default:
		testkit.Must(t, err)
	}
}

func TestAKillAtAnyCreationLeaksNothing(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	for _, calls := range learnCalls(t, account, shapes[:2], `:Create\w+#1$`, leastCalls/2) {
		t.Run(calls.shape.name, func(t *testing.T) { calls.try(t, account.In(t), trial{killedAfter, false}) })
	}
}

func TestEveryCallSurvivesEveryFaultAlone(t *testing.T) {
	testkit.Long(t)
	account := newAccount(t, fakeaws.Config{Behaviour: patient})
	for _, calls := range learnCalls(t, account, shapes, ".", 2*leastCalls) {
		t.Run(calls.shape.name, func(t *testing.T) {
			account := account.In(t)
			account.Wipe()
			addStrangers(t, account)
			calls.try(t, account,
				trial{denial, false}, trial{denial, true}, trial{serverError, true}, trial{lostRequest, true}, trial{lostReply, true},
				trial{killedAfter, true}, trial{killedAfter, false}, trial{killedBefore, true}, trial{killedBefore, false})
		})
	}
}

// nthCall is one request of a bring-up, counted from 1 among those of its action.
type nthCall struct {
	action string
	nth    int
}

func (c nthCall) String() string { return fmt.Sprintf("%s#%d", c.action, c.nth) }

// someCalls are a few of a shape's, and whole is what the shape makes when nothing fails.
type someCalls struct {
	shape shape
	calls []nthCall
	whole []string
}

// learnCalls takes a pattern for ACTION#NTH. It learns the calls from a bring-up with no fault, so that a new one is covered unasked.
func learnCalls(t *testing.T, account fakeaws.Tested, shapes []shape, pattern string, least int) (all []someCalls) {
	const few = 3
	known, chosen := map[nthCall]bool{}, regexp.MustCompile(pattern)
	for _, s := range shapes {
		options := s.in(t, account)
		before, earlier := account.List(), len(account.Calls())
		clean := newRun(t, account, options).mustAct()
		actions, whole := mutations(account.Calls()[earlier:]), billed(account, before)
		testkit.Must(t, clean.down())
		var calls []nthCall
		seen := map[string]int{}
		for _, action := range actions {
			seen[action]++
			call := nthCall{action, seen[action]}
			if (!known[call] || action == s.differs) && chosen.MatchString(call.String()) {
				known[call] = true
				calls = append(calls, call)
			}
		}
		for some := range slices.Chunk(calls, few) {
			all = append(all, someCalls{s, some, whole})
		}
	}
	if len(known) < least {
		t.Fatalf("only %d calls were found", len(known))
	}
	return all
}

func (c someCalls) try(t *testing.T, account fakeaws.Tested, trials ...trial) {
	options := c.shape.in(t, account)
	before := account.List()
	for _, call := range c.calls {
		for _, trial := range trials {
			t.Run(fmt.Sprintf("%s/%s/resumes=%t", call, trial.name, trial.resumes), func(t *testing.T) {
				account, r := account.In(t), newRun(t, account, options)
				r.suffer(account, "", call.action, call.nth, trial.mishap)
				if trial.resumes {
					r.mustAct()
					if made := billed(account, before); !slices.Equal(made, c.whole) {
						t.Fatalf("it made %q, not %q", made, c.whole)
					}
				}
				testkit.Must(t, r.down())
				account.IsAsItWas(before)
			})
		}
	}
}

// forgiven are the actions whose denial may be only a warning.
var forgiven = []string{"ssm:SendCommand", "iam:PutRolePolicy", "ec2:AuthorizeSecurityGroupIngress"}

// suffer runs the phases with a mishap at the nth call of an action.
func (r *run) suffer(account fakeaws.Tested, until, action string, nth int, m mishap) {
	ctx, kill := context.WithCancel(testkit.Context(r.t))
	defer kill()
	struck := false
	account.Intercept(func(call fakeaws.Call) fakeaws.Fault {
		if ctx.Err() != nil {
			return fakeaws.LoseRequest
		} else if call.Action != action {
			return fakeaws.NoFault
		} else if nth--; nth != 0 {
			return fakeaws.NoFault
		}
		if struck = true; m.kills {
			kill()
		}
		return m.fault
	})
	err := r.act(ctx, until)
	account.Intercept(nil)
	if !struck {
		r.t.Fatalf("the call was never made: %v", err)
	}
	if m == denial && err == nil && slices.Contains(forgiven, action) {
		err = errors.New(r.output())
	}
	m.explains(r.t, err, action)
}

// billed is the kind of each thing that we made, leaving out what AWS makes in its own time.
func billed(account fakeaws.Tested, before []string) (kinds []string) {
	for _, line := range fakeaws.Without(account.List(), before) {
		if kind, _, _ := strings.Cut(line, " "); !slices.Contains([]string{"instance", "interface", "volume"}, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func TestWhatIsNotListedYetIsNeitherDuplicatedNorLeaked(t *testing.T) {
	account := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{ListLag: 3}})
	before := account.List()
	actions := []string{
		"ec2:CreateInternetGateway", "ec2:CreateSubnet", "ec2:CreateVpc",
		"ec2:AllocateAddress", "ec2:CreateNatGateway", "ec2:CreateEgressOnlyInternetGateway", "ec2:CreateRouteTable",
	}
	for i, action := range actions {
		options, until, needs := Options{Nodes: 1}, networkPhase, 1
		if action == "ec2:CreateSubnet" {
			needs = len(subnetBlocks)
		} else if i > 2 {
			options, until = Options{PrivateSubnets: true, IPFamily: "ipv6"}, natPhase
		}
		for j, trial := range []trial{{lostReply, true}, {killedAfter, true}, {killedAfter, false}} {
			t.Run(fmt.Sprintf("%s/%s/resumes=%t", action, trial.name, trial.resumes), func(t *testing.T) {
				if i != j { // the diagonal has each trial, and each action of a plain run
					testkit.Long(t)
				}
				account, earlier := account.In(t), account.Count(action)
				r := newRun(t, account, options)
				r.settle = time.Minute
				if r.suffer(account, until, action, 1, trial.mishap); trial.resumes {
					if testkit.Must(t, r.act(testkit.Context(t), until)); account.Count(action)-earlier != needs {
						t.Fatalf("it was called %d times, not %d", account.Count(action)-earlier, needs)
					}
				}
				testkit.Must(t, r.down())
				account.IsAsItWas(before)
			})
		}
	}
}

func TestEachCreationIsJournaledFirst(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{
		Nodes: 1, UnmanagedNodes: true, PrivateSubnets: true, IPFamily: "ipv6", ClusterLogging: true, Addons: []string{ebsAddon}, UpgradeTo: "1.34",
	})
	kinds := map[string]string{
		"ec2:AllocateAddress": "elastic ip", "ec2:CreateNatGateway": "nat gateway", "ec2:CreateRouteTable": "route table", "logs:CreateLogGroup": "log group",
		"ec2:CreateEgressOnlyInternetGateway": "egress-only gateway", "eks:CreatePodIdentityAssociation": "pod identity association",
		"ec2:CreateLaunchTemplateVersion": "launch template version", "eks:UpdateClusterVersion": "update", "eks:UpdateAddon": "update",
		"ec2:CreateVpc": "vpc", "ec2:CreateSubnet": "subnet", "ec2:CreateInternetGateway": "internet gateway", "iam:CreateRole": "role", "eks:CreateCluster": "cluster",
		"iam:CreateInstanceProfile": "instance profile", "ec2:CreateLaunchTemplate": "launch template", "autoscaling:CreateAutoScalingGroup": "auto scaling group",
	}
	journal, noted := r.provider().journal, map[string]bool{}
	account.Intercept(func(call fakeaws.Call) fakeaws.Fault {
		for _, made := range journal.read().Created {
			if made.Kind == kinds[call.Action] && made.ID == "" {
				noted[call.Action] = true
			}
		}
		return fakeaws.NoFault
	})
	r.mustAct()
	account.Intercept(nil)
	if len(noted) != len(kinds) {
		t.Errorf("only these were in the journal when they arrived: %v", noted)
	}
	testkit.Must(t, r.down())
}
