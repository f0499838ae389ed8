package kops_test

import (
	"strings"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// These are the habits of the scripts that drive kubetest2-kops in several calls.

func TestOtherClustersOfTheStoreStayOutOfTheArtifacts(t *testing.T) {
	shell, _ := inProw(t)
	shell.Env = append(shell.Env, store)
	shell.Run(0, "kops", "create", "cluster", "--name=theirs.k8s.local", "--zones=a", "--cloud-labels=token=hunter2")
	shell.Run(0, deployer("--down", "--cloud-provider=aws")...)
	shell.Run(1, kubetest2("--cluster-name=theirs.k8s.local")...)
	testkit.Contains(t, shell.Read("_artifacts/logs/kops.log"), "kops get clusters")
	shell.Run(1, "grep", "-r", "hunter2", "_artifacts", "_rundir")
}

func TestAScriptMayChangeItsFolderBeforeDown(t *testing.T) {
	shell, cloud := inProw(t)
	shell.Env = append(shell.Env, "ARTIFACTS="+shell.Dir+"/published")
	shell.Run(0, "sh", "-euc", `
deployer="kubetest2-phasegate --provider=kops --cloud-provider=gce"
$deployer --up --until=spec
mkdir elsewhere
cd elsewhere
$deployer --down`)
	isEmpty(t, cloud)
	testkit.Contains(t, shell.Read("published/logs/cluster.yaml"), "phasegate-run: job-1")
}

func TestAVariableThatNamesNoKeyGivesANewPair(t *testing.T) {
	shell, cloud := inProw(t)
	shell.Env = append(shell.Env, "KUBE_SSH_KEY_PATH="+shell.Dir+"/unmounted")
	testkit.Contains(t, shell.Run(0, kubetest2("--until=spec")...).Stderr, "unmounted", "a new pair is used")
	testkit.Contains(t, calls(cloud, "create")[0], "kops-cluster/id_ed25519.pub")
	// Here the machines would get a key that nobody could use.
	testkit.Contains(t, shell.Run(1, kubetest2("--dry-run", "--ssh-public-key="+shell.Write("key.pub", ""))...).Stderr, "$KUBE_SSH_KEY_PATH")
}

func TestAnEnvFileThatCannotBeWrittenIsABlocker(t *testing.T) {
	shell, _ := inProw(t)
	shell.Write("folder/file", "")
	for path, want := range map[string]string{"folder": "is not a regular file", "folder/file/env": "not a directory", "absent/env": "no such file"} {
		testkit.Contains(t, shell.Run(1, kubetest2("--dry-run", "--env-file="+path)...).Stderr, "--env-file", want)
	}
}

func TestABuildAloneCanBeRehearsed(t *testing.T) {
	shell, _ := inProw(t)
	rehearsed := shell.Run(0, deployer("--build", "--dry-run", "--cloud-provider=gce", "--boskos-resource-type=gce-project")...).Stdout
	testkit.Contains(t, rehearsed, "gcs-publish-ci GCS_LOCATION=gs://k8s-staging-kops/pulls/")
	testkit.Lacks(t, rehearsed, "control-plane", "Boskos")
}

func TestATemplateCannotReachAnotherCluster(t *testing.T) {
	shell, cloud := inProw(t)
	shell.Env = append(shell.Env, store, "KOPS_DISCOVERY_STORE=")
	with := func(old, replacement string) string { return strings.Replace(clusterTemplate, old, replacement, 1) }
	run := func(code int, template string) string {
		return shell.Run(code, kubetest2("--until=spec", "--template-path="+shell.Write("cluster.tmpl", template))...).Stderr
	}
	for want, template := range map[string]string{
		"InstanceGroup nodes is for the cluster prod.k8s.local": with("nodes-{{$zone}}, labels: {kops.k8s.io/cluster: {{.clusterName}}}", "nodes, labels: {kops.k8s.io/cluster: prod.k8s.local}"),
		"configBase gs://shared/prod.k8s.local":                 with("spec:\n", "spec:\n  configBase: gs://shared/prod.k8s.local\n"),
		"has no object of kind Cluster":                         clusterTemplate[strings.Index(clusterTemplate, "---"):strings.Index(clusterTemplate, "spec:\n  publicKey")],
	} {
		testkit.Contains(t, run(1, template), "cluster.tmpl", want)
	}
	testkit.Lacks(t, strings.Join(cloud.Calls(), "\n"), "create")
	run(0, with("spec:\n", "spec:\n  configBase: \"{{.stateStore}}/{{.clusterName}}/\"\n"))
	testkit.Lacks(t, shell.Read("_artifacts/logs/kops.log"), "kind: SSHCredential")
	isEmpty(t, cloud)
}

// The journal and the state are in the form that release 6e7d3d0 writes once its spec phase has passed.
func TestARunOfTheFirstReleaseResumesAndGoesDown(t *testing.T) {
	shell, cloud := inProw(t)
	const bucket = "phasegate-kops-0123456789-9000000000"
	const flags = `{"cloud-provider": ["aws"], "env": ["A=1,B=2"]}`
	cloud.MakeBucket(bucket)
	shell.Run(0, "kops", "create", "cluster", "--state=s3://"+bucket, "--name="+name, "--zones=a", "--cloud-labels=phasegate-run=job-1")
	shell.Write("_rundir/job-1/journal.json", `{"version": 1, "run": "job-1", "provider": "kops",
		"inputs": {"flags": `+flags+`}, "settings": `+flags+`, "phases": {"spec": {"done": true}}}`)
	shell.Write("_rundir/job-1/kops-cluster/state.json", `{"version": 1, "run": "job-1", "name": "`+name+`", "store": "s3://`+bucket+`",
		"bucket": {"name": "`+bucket+`", "region": "us-east-1"}, "claimed": true, "created": true, "ssh": {}}`)
	shell.Run(0, "sh", "-c", `cd _rundir/job-1/kops-cluster && mkdir bin && ln -s "$(command -v kops)" bin`)
	testkit.Contains(t, shell.Run(0, deployer("--up", "--until=spec", "--env-file=env")...).Stderr, "done earlier")
	testkit.Contains(t, shell.Read("env"), "A=1,B=2\n", "CLUSTER_NAME="+name)
	shell.Run(0, deployer("--down")...)
	isEmpty(t, cloud)
}
