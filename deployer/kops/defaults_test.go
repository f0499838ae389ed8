package kops_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/phasegate/phasegate/deployer/kops"
	"github.com/phasegate/phasegate/internal/testing/fakekops"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

var changing = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:+Z-]+|\b\d{10}\b`)

// The arguments in testdata/create were checked against the source of kubetest2-kops. The file "phasegate-run" has the cheaper ones.
func TestTheArgumentsOfCreateCluster(t *testing.T) {
	for golden, argv := range map[string][]string{
		"aws":           deployer("--cloud-provider=aws"),
		"aws-arm-ha":    deployer("--cloud-provider=aws", "--control-plane-count=3", "--create-args=--image=ubuntu-arm64 --dns=public"),
		"aws-own":       deployer("--cloud-provider=aws", "--control-plane-size=3", "--admin-access=192.0.2.0/24", "--kubernetes-feature-gates=+A", "--create-args=--master-size m5.large --node-size="+fakekops.ScarceType+" --node-volume-size=9 --control-plane-count=1 --discovery-store=gs://own --cloud-labels=group=own --admin-access=0.0.0.0/0"),
		"gce":           deployer("--cloud-provider=gce"),
		"gce-arm":       deployer("--cloud-provider=gce", "--gcp-project=own", "--create-args=--image=cos-arm64 --networking=cilium"),
		"azure":         deployer("--cloud-provider=azure", "--kops-version=1.36.0"),
		"digitalocean":  deployer("--cloud-provider=digitalocean"),
		"phasegate-run": phasegate("run", "--run-id=job-1"),
	} {
		t.Run(golden, func(t *testing.T) {
			shell, cloud := inProw(t)
			shell.Env = append(shell.Env, "AZURE_STORAGE_ACCOUNT=preset")
			if argv[0] != "phasegate" {
				argv = append(argv, "--up", "--down")
			}
			shell.Run(0, append(argv, "--until=spec", "--ssh-public-key="+shell.Write("key.pub", ""))...)
			got := strings.NewReplacer(" --", "\n--", shell.Dir, "").Replace(changing.ReplaceAllString(calls(cloud, "create")[0], "TIME")) + "\n"
			if want := testkit.Read(t, "testdata", "create", golden); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
			isEmpty(t, cloud)
		})
	}
}

func TestANewDefaultThatTheJobHasNoRightToIsLeftOut(t *testing.T) {
	for fault, warnings := range map[fakekops.Fault][]string{
		fakekops.FewRights:       {"going on without a discovery store", "may not offer c5.large"},
		fakekops.NoPublicBuckets: {"going on without a discovery store"},
	} {
		t.Run(string(fault), func(t *testing.T) {
			if fault == fakekops.NoPublicBuckets {
				testkit.Long(t) // a refusal is first taken for lag
			}
			shell, cloud := inProw(t)
			shell.Env = append(shell.Env, store)
			cloud.Inject(fault)
			testkit.Contains(t, shell.Run(0, kubetest2("--until=spec")...).Stderr, warnings...)
			testkit.Lacks(t, calls(cloud, "create")[0], "--discovery-store")
			isEmpty(t, cloud)
		})
	}
}

func TestARunOfTheFirstReleaseKeepsItsDefaults(t *testing.T) {
	shell, cloud := inProw(t)
	shell.Env = append(shell.Env, store)
	shell.Write("_rundir/job-1/kops-cluster/state.json", `{"version": 1, "run": "job-1", "name": "old.k8s.local", "ssh": {}}`)
	shell.Run(0, deployer("--up", "--down", "--cloud-provider=gce", "--until=spec")...)
	testkit.Lacks(t, calls(cloud, "create")[0], "--project", "size", "test-handler", "kubenet")
}

func TestEnvIsSplitAtCommasOnlyBeforeAName(t *testing.T) {
	shell, _ := inProw(t)
	shell.Run(0, kubetest2("--until=spec", "--env=A=1,B=two words,KOPS_FEATURE_FLAGS=One,Two,", "--env=C=x=1,y=2", "--env-file=env")...)
	if got := shell.Run(0, "sh", "-c", `. ./env; echo "$A|$B|$KOPS_FEATURE_FLAGS|$C"`).Stdout; got != "1|two words|One,Two,|x=1,y=2\n" {
		t.Errorf("got %q", got)
	}
}

func TestEveryBucketOfAKilledRunIsRemovedAndNoneOfTheUsers(t *testing.T) {
	for cloudName, flags := range map[string][]string{"aws": nil, "gce": {"--gcp-project=own"}} {
		t.Run(cloudName, func(t *testing.T) {
			shell, cloud := inProw(t)
			shell.Env = append(shell.Env, "BOSKOS_RESOURCE_NAME=own")
			flags = append(flags, "--provider=kops", "--cloud-provider="+cloudName)
			abandon := func(more ...string) {
				t.Helper()
				shell.Run(0, append(append([]string{"kubetest2-phasegate", "--up", "--until=spec", "--ttl=1ns", "--build"}, flags...), more...)...)
				shell.Run(0, "rm", "-r", "_rundir")
			}
			abandon()
			if buckets := strings.Count(cloud.Resources(), "bucket "); buckets != 2 {
				t.Fatalf("there are %d buckets", buckets)
			}
			mend := cloud.Inject(fakekops.DeleteTimesOut)
			shell.Run(1, append([]string{"phasegate", "janitor", "--yes"}, flags...)...)
			if buckets := strings.Count(cloud.Resources(), "bucket "); buckets != 2 {
				t.Fatalf("a cluster is left with %d buckets", buckets)
			}
			mend()
			testkit.Contains(t, shell.Run(0, append([]string{"phasegate", "janitor", "--yes"}, flags...)...).Stdout, "run job-1 of e2e-kops-job")
			isEmpty(t, cloud)

			shell.Env = append(shell.Env, store)
			abandon()
			shell.Run(0, append([]string{"phasegate", "down", "--run-id=job-1"}, flags...)...)
			isEmpty(t, cloud)

			cloud.MakeBucket("discovery")
			shell.Env = append(shell.Env, "KOPS_DISCOVERY_STORE=s3://discovery")
			shell.Run(0, append([]string{"kubetest2-phasegate", "--up", "--down", "--until=spec", "--build", "--stage-location=gs://stage/x"}, flags...)...)
			if _, kept := cloud.Storage.Read("gs://stage/x/1.36.0+abcdef0/linux/amd64/nodeup"); !kept || cloud.Resources() != "bucket discovery" {
				t.Errorf("the stage is kept: %t; left: %q", kept, cloud.Resources())
			}
		})
	}
}

func TestNoMachineBootsFromABuildThatItCouldNotFetch(t *testing.T) {
	shell, cloud := inProw(t)
	for _, more := range [][]string{nil, {"--build-kubernetes"}} {
		testkit.Contains(t, shell.Run(1, kubetest2(append(more, "--build", "--stage-location=gs://private")...)...).Stderr,
			"phase build: ", "with no credentials", "403")
	}
	shell.Write("kops/broken", "")
	testkit.Contains(t, shell.Run(1, kubetest2("--build", "--kops-root=kops")...).Stderr, "make gcs-publish-ci", "Error 1")
	testkit.Lacks(t, strings.Join(cloud.Calls(), "\n"), "create")
	isEmpty(t, cloud)
}

func TestAMarkerIsPublishedOnlyAfterPassingTests(t *testing.T) {
	shell, cloud := inProw(t)
	shell.Write("tools/kubetest2-tester-fails", "#!/bin/sh\n[ \"$1\" = --help ]\n")
	shell.Run(1, append([]string{"sh", "-c", `PATH=$PWD/tools:$PATH exec "$@"`, "sh"}, kubetest2("--until=spec", "--test=fails",
		"--kops-version-marker="+cloud.URL()+"/markers/kops.txt", "--publish-version-marker=gs://markers/green.txt")...)...)
	testkit.Contains(t, testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_runner.xml")["Test"], "failed: ")
	if _, published := cloud.Storage.Read("gs://markers/green.txt"); published {
		t.Error("it was published")
	}
}

func TestDownSaysThatAnotherRunsClusterStays(t *testing.T) {
	shell, cloud := inProw(t)
	shell.Env = append(shell.Env, store)
	shell.Run(0, deployer("--up", "--until=spec", "--cloud-provider=aws", "--cluster-name="+name)...)
	testkit.Contains(t, shell.Run(0, deployer("--down", "--run-id=job-2", "--cloud-provider=aws", "--cluster-name="+name)...).Stderr,
		"cluster "+name+" is another run's, so it stays", "--run-id=job-1")
	testkit.Contains(t, cloud.Resources(), "spec "+name)
}

func TestGCEWithNoProjectIsRefused(t *testing.T) {
	shell, cloud := inProw(t)
	shell.Env = append(shell.Env, store)
	testkit.Contains(t, shell.Run(1, kubetest2("--cloud-provider=gce", "--boskos-location="+cloud.URL()+"/markers", "--boskos-acquire-timeout=0")...).Stderr, "--gcp-project")
	testkit.Contains(t, shell.Run(0, phasegate("run", "--cloud-provider=gce", "--until=spec")...).Stderr, "gcloud's default project")
	// A bucket that was refused is not waited for.
	shell.Env = append(shell.Env, "KOPS_STATE_STORE=")
	testkit.Contains(t, shell.Run(1, kubetest2("--cloud-provider=gce", "--gcp-project=forbidden")...).Stderr, "storage.buckets.create", "✓ down")
}

func TestARehearsalReportsEveryBlockerAndPrintsTheCommands(t *testing.T) {
	shell, cloud := inProw(t)
	rehearsed := shell.Run(1, kubetest2("--dry-run", "--cloud-provider=gce", "--terraform-version=1.5.5", "--colour=red", "--shape", "round",
		"--ssh-private-key=absent", "--kops-binary-path=./absent", "--test=absent", "--node-instance-group-overrides=spec.a=b")...)
	testkit.Contains(t, rehearsed.Stderr, "--terraform-version is not supported", "unknown flag: --colour", "unknown flag: --shape",
		"--ssh-private-key", "put kops on PATH", `no tester named "absent"`)
	testkit.Lacks(t, rehearsed.Stderr, "Usage:")
	testkit.Contains(t, rehearsed.Stdout, "a gce-project from Boskos", "kops create cluster --name=", "--networking=kubenet",
		"kops edit instancegroup", "kops update cluster", "kops delete cluster")
	testkit.Contains(t, shell.Run(1, kubetest2("--dry-run", "--admin-access=x", "--cluster-name=_", "--template-path=absent")...).Stderr,
		"is not a CIDR", "is not a DNS name", "--template-path")
	if ran := cloud.Calls(); len(ran) > 0 || cloud.Resources() != "" || shell.Exists("_rundir") {
		t.Fatalf("something was done: %q", ran)
	}

	// What it prints is what a run then does.
	flags := []string{"--until=spec", "--admin-access=0.0.0.0/0", "--cloud-provider=digitalocean", "--kubernetes-version=1.34.3"}
	printed := shell.Run(0, kubetest2(append(flags, "--dry-run")...)...).Stdout
	shell.Run(0, kubetest2(flags...)...)
	testkit.Contains(t, strings.ReplaceAll(changing.ReplaceAllString(printed, "TIME"), "'", ""), changing.ReplaceAllString(calls(cloud, "create")[0], "TIME"))
}

// The list is that of kubetest2-kops at 268927e, with values that ask for nothing.
func TestEveryFlagOfUpstreamIsKnown(t *testing.T) {
	shell, _ := inProw(t)
	shell.Run(0, kubetest2(strings.Fields(`--dry-run --admin-access= --boskos-acquire-timeout=5m --boskos-heartbeat-interval=5m
		--boskos-location=x --boskos-resource-type= --build-kubernetes=false --cluster-name= --control-plane-count=1 --control-plane-size=1
		--control-plane-instance-group-overrides= --create-args= --env= --env-file= --gcp-project= --kops-binary-path= --kops-root=/absent
		--kops-version= --kops-version-marker= --kubernetes-feature-gates= --kubernetes-version= --max-nodes-to-dump= --max-unready-nodes=0
		--node-dump-timeout=0 --node-instance-group-overrides= --publish-version-marker= --ssh-private-key= --ssh-public-key= --ssh-user=
		--stage-location= --target-build-arch= --template-path= --terraform-version= --validation-count=10 --validation-interval=10s
		--validation-wait=0`)...)...)
}

func TestASlowMachineDoesNotCostTheListOfResources(t *testing.T) {
	shell, cloud := inProw(t)
	cloud.Inject(fakekops.SlowMachine)
	running := shell.Start(kubetest2("--until=spec", "--logs-after-signal=0")...)
	testkit.Eventually(t, func() error {
		if !strings.Contains(strings.Join(cloud.Calls(), "\n"), "--dir=") {
			return errors.New("the machines' logs have not been asked for")
		}
		return nil
	})
	testkit.Contains(t, shell.Read("_artifacts/logs/toolbox-dump.yaml"), "spec e2e-")
	running.Interrupt()
	running.Wait()
	isEmpty(t, cloud)
}

func TestValidationWaitCoversTheWaitForMachines(t *testing.T) {
	provider, err := kops.New(kops.Options{Dir: t.TempDir(), CloudProvider: "aws", ValidationWait: 75 * time.Minute})
	testkit.Must(t, err)
	for _, step := range provider.Phases()[1:] {
		if step.Timeout < 75*time.Minute {
			t.Errorf("%s has %s", step.Name, step.Timeout)
		}
	}
}
