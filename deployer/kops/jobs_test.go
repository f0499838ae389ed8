package kops_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/testing/fakebuild"
	"github.com/phasegate/phasegate/internal/testing/fakekops"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// Each test here is one shape of job in Kubernetes' CI. Its tester makes the calls of kubetest2-tester-kops.

// inProw gives the shell the variables of a job's pod, and no kubeconfig.
func inProw(t *testing.T) (*testkit.Shell, *fakekops.Cloud) {
	shell, cloud := setUp(t, kubetest2Programs...)
	shell.Env = append(shell.Env, "JOB_NAME=e2e-kops-job", "PROW_JOB_ID=job-1", "PULL_PULL_SHA=c0ffee", "KUBECONFIG=")
	return shell, cloud
}

func deployer(flags ...string) []string {
	return append([]string{"kubetest2-phasegate", "--provider=kops"}, flags...)
}

func passed(shell *testkit.Shell, cases ...string) {
	shell.T.Helper()
	testkit.ReadJUnit(shell.T, shell.Dir, "_artifacts", "junit_phasegate.xml").Passed(shell.T, cases...)
}

func TestAnAWSGridJob(t *testing.T) {
	shell, cloud := inProw(t)
	cloud.Inject(fakekops.BucketLags)
	cloud.Inject(fakekops.LateBalancer)
	// With this kops, nodes lack their group's label, and a build of Kubernetes trips an update that can see the control plane.
	marker := cloud.URL() + "/markers/1.31.0/kops.txt"
	shell.Run(0, deployer("-v", "2", "--up", "--down", "--cloud-provider=aws", "--timeout=45s", "--env=SECRET=hunter2",
		"--create-args=--image='136693071363/debian-12-amd64' --channel=alpha --networking=calico --node-count=1",
		"--kops-version-marker="+marker, "--publish-version-marker=gs://markers/green.txt",
		"--kubernetes-version="+cloud.URL()+"/markers/v1.35.0-alpha.1.9+abc/stable.txt",
		`--pre-test-cmd=sh,-c,kubectl --kubeconfig=\$HOME/.kube/config get nodes && test \$KUBE_SSH_USER = admin && \$KOPS version`,
		"--test=kops", "--", "--parallel=25")...)
	passed(shell, "spec", "control-plane", "nodes", "validate", "down")
	if published, _ := cloud.Storage.Read("gs://markers/green.txt"); published != cloud.URL()+"/releases/1.31.0\n" {
		t.Errorf("the marker holds %q", published)
	}
	shell.Run(0, "sh", "-c", "test -s _artifacts/logs/control-plane-*/kube-apiserver.log")
	shell.Run(1, "grep", "-r", "-e", "hunter2", "-e", "PRIVATE KEY", "-e", "client-key-data", "_artifacts")
	if shell.Exists(".kube/config") {
		t.Error("the kubeconfig outlived the cluster")
	}
	isEmpty(t, cloud)
}

func TestAGCEGridJob(t *testing.T) {
	testkit.Long(t)
	shell, cloud := inProw(t)
	cloud.Boskos.SetLag(500 * time.Millisecond)
	private := shell.Write("secret/ssh-private", "")
	shell.Env = append(shell.Env, "KUBE_SSH_KEY_PATH="+private, "GCE_SSH_PRIVATE_KEY_FILE="+private,
		"GCE_SSH_PUBLIC_KEY_FILE="+shell.Write("secret/ssh-public", ""), "KUBE_SSH_USER=prow")
	shell.Run(0, deployer("--up", "--down", "--cloud-provider=gce", "--admin-access=0.0.0.0/0",
		"--create-args=--channel=alpha --gce-service-account=default --node-count=1",
		"--create-args=--zones=us-west1-a,us-west1-b", // the second has a group with no machine
		"--kops-version=1.35.1", "--kubernetes-version=1.34",
		`--pre-test-cmd=sh,-c,echo \$GCP_PROJECT \$PROJECT \$KOPS_STATE_STORE >seen`, "--test=kops")...)
	passed(shell, "lease", "nodes", "validate", "down")
	testkit.Contains(t, shell.Read("seen"), "gce-project-1 gce-project-1 gs://phasegate-kops-")
	testkit.Contains(t, calls(cloud, "create")[0], "--project=gce-project-1", "/secret/ssh-public")
	isEmpty(t, cloud)
}

func TestAPresubmitThatBuildsKops(t *testing.T) {
	testkit.Long(t)
	shell, cloud := inProw(t)
	cloud.SetVersion("1.36.0")
	shell.Env = append(shell.Env, "KOPS_STATE_STORE=s3://shared")
	shell.Write("kops/Makefile", "")
	shell.Run(0, deployer("--up", "--build", "--down", "--cloud-provider=aws", "--create-args=--channel=alpha --node-count=1",
		"--kops-binary-path=kops/.build/dist/linux/amd64/kops", `--pre-test-cmd=sh,-c,echo \$KOPS_BASE_URL >seen`, "--test=kops")...)
	passed(shell, "build", "validate", "down")
	testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_runner.xml").Passed(t, "Build", "Up", "Test", "Down")
	const base = "https://storage.googleapis.com/k8s-staging-kops/pulls/e2e-kops-job/pull-c0ffee/1.36.0+abcdef0"
	if seen, saved := shell.Read("seen"), shell.Read("kops/.kubetest2/kops-base-url"); seen != base+"\n" || saved != base {
		t.Errorf("the tester has %q, and scripts have %q", seen, saved)
	}
	testkit.Contains(t, calls(cloud, "create")[0], "--channel=file://"+shell.Dir+"/kops/channels/alpha")
	isEmpty(t, cloud)
}

func TestAScaleJobThatBuildsKubernetes(t *testing.T) {
	testkit.Long(t)
	shell, cloud := inProw(t)
	cloud.SetVersion("1.37.0-alpha.2")
	cloud.Inject(fakekops.OneWorkerLost)
	shell.Run(0, deployer("--up", "--down", "--build", "--build-kubernetes=true", "--target-build-arch=linux/amd64",
		"--cloud-provider=gce", "--cluster-name=", "--boskos-resource-type=scalability-project", "--kubernetes-version=1.30.0",
		"--max-nodes-to-dump=5", "--node-dump-timeout=5m", "--max-unready-nodes=1", "--validation-count=3",
		"--control-plane-instance-group-overrides=spec.rootVolume.iops=10000", "--node-instance-group-overrides=spec.minSize=2",
		"--create-args=--etcd-count=1", `--pre-test-cmd=sh,-c,kubectl get nodes >seen`, "--test=kops", "--", "--use-built-binaries=true")...)
	testkit.Contains(t, shell.Read("seen"), fakebuild.KubernetesVersion)
	testkit.Contains(t, strings.Join(cloud.Calls(), "\n"), "-staging/kubernetes/"+fakebuild.KubernetesVersion,
		"--set=spec.rootVolume.iops=10000", "--max-nodes=5 --node-dump-timeout=5m0s")
	isEmpty(t, cloud)
}

const clusterTemplate = `{{$zone := index .zones 0}}
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: {{.clusterName}}}
spec:
  cloudProvider: {{.cloudProvider}}
  kubernetesVersion: {{.kubernetesVersion}}
  cloudLabels: {where: "{{.region}} {{.publicIP}} {{.stateStore}} {{.discoveryStore}}"}
---
apiVersion: kops.k8s.io/v1alpha2
kind: SSHCredential
metadata: {name: admin, labels: {kops.k8s.io/cluster: {{.clusterName}}}}
spec:
  publicKey: {{.sshPublicKey}}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: master-{{$zone}}, labels: {kops.k8s.io/cluster: {{.clusterName}}}}
spec: {role: Master, minSize: 1}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes-{{$zone}}, labels: {kops.k8s.io/cluster: {{.clusterName}}}}
spec: {role: Node, minSize: 1}
`

func TestAJobWithATemplate(t *testing.T) {
	testkit.Long(t)
	shell, cloud := inProw(t)
	cloud.SetVersion("1.36.0")
	shell.Write("cluster.yaml.tmpl", "\ufeff"+strings.ReplaceAll(clusterTemplate, "\n", "\r\n"))
	shell.Run(0, deployer("--up", "--down", "--cloud-provider=aws", "--template-path=cluster.yaml.tmpl", "--kubernetes-version=v1.34.3",
		"--create-args=--zones=eu-west-1b", "--test=kops")...)
	testkit.Contains(t, strings.Join(strings.Fields(shell.Read("_artifacts/logs/cluster.yaml")), " "),
		"phasegate-run: job-1", "where: eu-west-1 "+fakekops.PublicAddress+"/32 s3://phasegate-kops-", "-discovery", ".tests-kops-aws.k8s.io")
	isEmpty(t, cloud)
}

// The script's calls are those of kops's upgrade-ab scenario, which does the upgrade itself.
func TestAnUpgradeScript(t *testing.T) {
	testkit.Long(t)
	shell, cloud := inProw(t)
	for name, version := range map[string]string{"a": "1.34.1", "b": "1.35.0"} {
		shell.Write(name, "#!/bin/sh\necho \""+name+" $1\" >>"+shell.Dir+"/ran\nFAKE_KOPS_VERSION="+version+" exec "+cloud.Program()+` "$@"`)
	}
	shell.Write("kops/Makefile", "")
	shell.Run(0, "sh", "-euc", `
deployer="kubetest2-phasegate --provider=kops -v=2 --cloud-provider=gce --cluster-name=fixed.k8s.local --kops-root=$PWD/kops"
$deployer --build
export KOPS_BASE_URL="$(cat kops/.kubetest2/kops-base-url)"
$deployer --down --kops-binary-path=./b
$deployer --up --env-file=env --kops-binary-path=./a --kubernetes-version=v1.33.4 --control-plane-size=1 --template-path= --create-args=--node-count=1
. ./env
export CLUSTER_NAME KOPS_STATE_STORE
test "$KOPS $GCP_PROJECT" = "$PWD/a gce-project-1"
./b edit cluster "$CLUSTER_NAME" --set=cluster.spec.kubernetesVersion=v1.34.2
./b reconcile cluster --allow-kops-downgrade --yes
: >ran
$deployer --kops-binary-path=./b --test=kops`)
	testkit.Contains(t, cloud.Resources(), "lease gce-project-1 of e2e-kops-job-kubetest2\n") // the name under which such a script renews it
	shell.Run(0, deployer("--down")...)
	testkit.Contains(t, shell.Read("ran"), "b get", "b delete")
	testkit.Lacks(t, shell.Read("ran"), "a ")
	isEmpty(t, cloud)
}

func TestAnUpgradeFromOneKopsToAnother(t *testing.T) {
	testkit.Long(t)
	shell, cloud := inProw(t)
	mend := cloud.Inject(fakekops.RollSkipsWorkers)
	// The second kops is the older, and Kubernetes stays as it is: no kubelet shows whether its machine was replaced.
	running := shell.Start(deployer("--up", "--cloud-provider=aws", "--nodes=1", "--kops-version=1.35.1",
		"--upgrade-kops-version-marker="+cloud.URL()+"/markers/1.35.0/kops.txt")...)
	running.Await("some machines are still to be replaced")
	running.Signal(syscall.SIGINT)
	testkit.Contains(t, running.Exits(1).Stderr, "phase roll-nodes: ")
	mend()
	shell.Run(0, deployer("--up")...)
	shell.Run(0, deployer("--down", `--pre-test-cmd=sh,-c,echo \$(kops version --short) \$KOPS_BASE_URL >seen`, "--test=kops")...)
	testkit.Contains(t, shell.Read("seen"), "1.35.0 "+cloud.URL()+"/releases/1.35.0")
	passed(shell, "roll-control-plane/gate/kops-rolled/control-plane", "roll-control-plane/apiserver", "roll-nodes/gate/kops-rolled",
		"roll-nodes/apiserver", "prune/gate/earlier-kubeconfig")
	if slices.ContainsFunc(cloud.Calls(), func(call string) bool { return strings.HasPrefix(call, "edit") }) {
		t.Error("the spec was edited")
	}
	isEmpty(t, cloud)
}
