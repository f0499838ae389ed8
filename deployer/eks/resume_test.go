package eks

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestAttachNoticesThatATeardownHasBegun(t *testing.T) {
	cluster, nodes := aws.String("phasegate-r1"), aws.String("phasegate-r1-nodes")
	byJanitor := func(t *testing.T, account fakeaws.Tested) { testkit.Must(t, newRun(t, account, Options{}).down()) }
	for name, c := range map[string]struct {
		options Options
		until   string
		remove  func(*testing.T, fakeaws.Tested)
	}{
		"the network": {until: networkPhase, remove: byJanitor},
		"everything":  {remove: byJanitor},
		"the node group": {remove: func(t *testing.T, account fakeaws.Tested) {
			got(eksOf(account).DeleteNodegroup(t.Context(), &awseks.DeleteNodegroupInput{ClusterName: cluster, NodegroupName: nodes}))
		}},
		"the auto scaling group": {options: Options{UnmanagedNodes: true}, remove: func(t *testing.T, account fakeaws.Tested) {
			got(autoscaling.NewFromConfig(account.SDKConfig()).DeleteAutoScalingGroup(t.Context(), &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: nodes, ForceDelete: aws.Bool(true)}))
		}},
		"the cluster": {until: phase.ControlPlane, remove: func(t *testing.T, account fakeaws.Tested) {
			account.Behave(fakeaws.Behaviour{Delay: time.Second})
			got(eksOf(account).DeleteCluster(t.Context(), &awseks.DeleteClusterInput{Name: cluster}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			account := newAccount(t, fakeaws.Config{})
			c.options.Nodes = 1
			r := newRun(t, account, c.options)
			if testkit.Must(t, r.act(testkit.Context(t), c.until)); !got(r.provider().Attach(t.Context())) {
				t.Fatal("a live run seems gone")
			}
			if c.remove(t, account); got(r.provider().Attach(t.Context())) {
				t.Error("its phases would be taken as done")
			}
			testkit.Must(t, r.down())
		})
	}
}

// What was made then would lack its tags, or be looked for in another account.
func TestNothingIsCreatedOnAResolutionThatDoesNotApply(t *testing.T) {
	for name, spoil := range map[string]func(*journal) error{
		"lost":              (*journal).remove,
		"another account's": func(j *journal) error { return j.update(func(r *record) { r.Account = "999999999999" }) },
	} {
		t.Run(name, func(t *testing.T) {
			account := newAccount(t, fakeaws.Config{})
			r := newRun(t, account, Options{})
			testkit.Must(t, r.act(testkit.Context(t), resolvePhase))
			if testkit.Must(t, spoil(r.provider().journal)); got(r.provider().Attach(t.Context())) {
				t.Error("it would not be resolved again")
			}
			err := r.act(testkit.Context(t), rolesPhase)
			if made := mutations(account.Calls()); len(made) > 0 {
				t.Fatalf("these were called: %v", made)
			}
			fails(t, err, "must run again")
		})
	}
}

// The sample is as a release wrote it. A new format adds a sample, and never edits this one.
func TestAVersion1JournalStillOpens(t *testing.T) {
	dir := t.TempDir()
	testkit.Must(t, files.Copy(filepath.Join("testdata", "eks-v1.json"), filepath.Join(dir, "eks.json")))
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	want := record{
		Format: 1, Run: "r1", Account: "123456789012", Region: "us-west-2",
		Tags: eksaccount.Tags{
			eksaccount.RunTag: "r1", eksaccount.OwnerTag: "ci", eksaccount.ExpiresTag: "2026-01-02T09:00:00Z", eksaccount.ProviderTag: "eks", eksaccount.RegionTag: "us-west-2",
		},
		Version: "1.34", Addons: []addon{{"vpc-cni", "v1.19.4-eksbuild.1"}}, Zones: []string{"us-west-2a", "us-west-2b"},
		InstanceTypes: []string{"m7g.large"}, Image: image{ID: "ami-1", RootDevice: "/dev/xvda", ARM: true}, Subnets: []string{"subnet-1", "subnet-2"},
		ClusterRole: "arn:aws:iam::123456789012:role/phasegate-r1-cluster", NodeRole: "arn:aws:iam::123456789012:role/phasegate-r1-nodes",
		Created: map[string]creation{
			keyOf(eksaccount.VPC, eksaccount.Name("r1")):               {Kind: eksaccount.VPC, ID: "vpc-1", At: at},
			keyOf(eksaccount.Cluster, eksaccount.Name("r1")):           {Kind: eksaccount.Cluster, ID: "phasegate-r1", At: at},
			keyOf(eksaccount.ScalingGroup, eksaccount.NodesName("r1")): {Kind: eksaccount.ScalingGroup, At: at},
		},
	}
	if read := got(New(Options{Dir: dir, Run: "r1"})).journal.read(); !reflect.DeepEqual(read, want) {
		t.Errorf("it reads as\n%+v, not\n%+v", read, want)
	}
}

func TestAJournalSaysItsVersionAndANewerOneIsRefused(t *testing.T) {
	options := Options{Dir: t.TempDir(), Run: "r1"}
	j := got(New(options)).journal
	testkit.Must(t, j.update(func(*record) {}))
	testkit.Contains(t, testkit.Read(t, j.path), `"version": 1`)
	testkit.Must(t, os.WriteFile(j.path, []byte(`{"version": 2, "run": {"id": "r1"}}`), files.Private))
	_, err := New(options)
	fails(t, err, j.path, "version 2", "up to version 1")
}

func TestARunThatTheReleaseBeganKeepsItsPhases(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	before := account.List()
	r := newRun(t, account, Options{Nodes: 1})
	testkit.Must(t, r.act(testkit.Context(t), rolesPhase))
	testkit.Must(t, r.provider().journal.update(func(r *record) { r.Identities = nil }))
	testkit.Lacks(t, testkit.Read(t, r.Dir, "eks.json"), "identities")

	r.Addons, r.LogBucket = []string{ebsAddon}, "logs"
	r.mustAct()
	if len(r.progress) != 7 || account.Count("iam:CreateRole") != 2 {
		t.Errorf("it ran %v, and made %d roles", r.progress, account.Count("iam:CreateRole"))
	}
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}
