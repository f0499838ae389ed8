package kops_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestBadFlagsAreRefusedBeforeKopsRuns(t *testing.T) {
	shell, cloud := setUp(t, kubetest2Programs...)
	for flag, want := range map[string]string{
		"--cloud-provider=":                 "needs --cloud-provider",
		"--cloud-provider=gcp":              `unknown --cloud-provider "gcp"`,
		"--cloud-provider=hetzner":          "put --zones in --create-args",
		"--create-args=--yes":               "cannot have --yes",
		"--create-args=-y":                  "cannot have -y",
		"--create-args=--target terraform":  "cannot have --target",
		"--create-args=--dry-run=true":      "cannot have --dry-run",
		"--create-args=--name=x":            "use --cluster-name",
		"--create-args=--cloud=gce":         "differs from --cloud-provider",
		"--create-args=--image='open":       "--create-args: ",
		"--cluster-name=--yes":              "is not a DNS name",
		"--kubernetes-version=1":            "neither a full version",
		"--upgrade-to=1.34":                 "neither a full version",
		"--admin-access=192.0.2.7":          "is not a CIDR",
		"--env=KUBECONFIG=x":                "cannot set KUBECONFIG",
		"--env=AWS_PROFILE=other":           "export it instead",
		"--kops-version-marker=latest.txt":  "is not an http or https URL",
		"--terraform-version=1.5.0":         "--terraform-version is not supported",
		"--boskos-aws-resource-type=a":      "give --boskos-resource-type",
		"--stage-location=s3://b":           "is not a gs:// URL",
		"--target-build-arch=arm64":         "neither linux/amd64 nor linux/arm64",
		"--kops-version=latest":             "is not a full version",
		"--control-plane-count=three":       "is not a number",
		"--max-nodes-to-dump=all":           "is not a number",
		"--validation-count=0":              "at least once",
		"--validation-interval=-1s":         "cannot be negative",
		"--nodes=0":                         "never validates",
		"--node-instance-group-overrides=a": "is not FIELD=VALUE",
	} {
		testkit.Contains(t, shell.Run(2, phasegate("run", flag)...).Stderr, want)
	}
	testkit.Contains(t, shell.Run(1, kubetest2("--build", "--kops-version=1.35.1")...).Stderr, "takes no --kops-version-marker")
	if ran := cloud.Calls(); len(ran) > 0 {
		t.Fatalf("kops ran: %q", ran)
	}
}

func TestWhatIsMissingFailsBeforeAnythingIsMade(t *testing.T) {
	shell, cloud := setUp(t)
	fails := func(want string, flags ...string) {
		t.Helper()
		testkit.Contains(t, shell.Run(1, phasegate("run", flags...)...).Stderr, "error: phase spec: ", want, "✓ down")
		if made := calls(cloud, "create"); len(made) > 0 {
			t.Fatalf("kops ran: %q", made)
		}
		isEmpty(t, cloud)
	}
	fails("put kops on PATH", "--kops-binary-path=./absent")
	fails("404 Not Found", "--kubernetes-version="+cloud.URL()+"/markers/build/none/none/stable.txt")
	fails(`"soon", which is not a version`, "--upgrade-to="+cloud.URL()+"/markers/soon/stable.txt")
	fails("which is not a URL", "--kops-version-marker="+cloud.URL()+"/markers/address")
	fails("the SSH key", "--ssh-private-key=absent")
	fails("set KOPS_STATE_STORE", "--cloud-provider=gce")
	fails("set KOPS_DNS_DOMAIN", "--create-args=--dns=public")
	fails("--admin-access is given too", "--create-args=--admin-access=::/0", "--admin-access=::/0")
	shell.Env = append(shell.Env, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=")
	fails("credentials")
	cloud.SetVersion("1.30.4")
	fails("use 1.31 or later")
}

func TestCreateArgsReplaceTheDefaults(t *testing.T) {
	shell, cloud := setUp(t)
	cloud.SetVersion("1.31.0")
	shell.Env = append(shell.Env, "KOPS_DNS_DOMAIN=example.test")
	shell.Run(0, phasegate("run", "--until=spec", "--create-args=--zones z1,z2 --node-count=7 --control-plane-count 3 --dns none --admin-access=192.0.2.0/24 --image='a; b $(c)'")...)
	created := calls(cloud, "create")[0]
	testkit.Contains(t, created, ".k8s.local ", "--zones z1,z2", "--image=a; b $(c)")
	testkit.Lacks(t, created, "--zones=", "--node-count=4", "--control-plane-count=1", "/32")
	isEmpty(t, cloud)
}

func TestALeasedProjectGetsTheCluster(t *testing.T) {
	shell, cloud := setUp(t)
	shell.Env = append(shell.Env, store, "BOSKOS_RESOURCE_NAME=leased")
	shell.Run(0, phasegate("run", "--until=spec", "--cloud-provider=gce")...)
	shell.Run(0, phasegate("run", "--until=spec", "--cloud-provider=gce", "--create-args=--project mine")...)
	shell.Run(0, phasegate("run", "--until=spec")...)
	created := calls(cloud, "create")
	testkit.Contains(t, created[0], "--project=leased")
	testkit.Lacks(t, created[1]+created[2], "leased")
}

func TestPathsAreRelativeToWhereTheyAreWritten(t *testing.T) {
	shell, cloud := setUp(t)
	testkit.Must(t, os.Symlink(cloud.Program(), filepath.Join(filepath.Dir(shell.Write("ci/key.pub", "")), "my-kops")))
	shell.Write("key", "")
	shell.Write("ci/plan.yaml", "apiVersion: phasegate/v1\noptions: {kops-binary-path: ./my-kops, ssh-public-key: key.pub}\n")
	shell.Run(0, phasegate("up", "ci/plan.yaml", "--until=spec", "--ssh-private-key=key")...)
	testkit.Contains(t, calls(cloud, "create")[0], "/ci/key.pub")
	shell.Run(0, "sh", "-c", "cd ci && phasegate up --run-dir=../.phasegate --until=spec --ssh-private-key=../key")
	shell.Run(0, "sh", "-c", "cd / && phasegate up --run-dir=$OLDPWD/.phasegate --artifacts=$OLDPWD/later --until=spec")
	// A bare name is still looked for on PATH.
	shell.Run(0, phasegate("run", "--until=spec", "--kops-binary-path=kops")...)
}

func TestADryRunSaysWhatWouldBeMade(t *testing.T) {
	shell, cloud := setUp(t)
	testkit.Contains(t, shell.Run(0, phasegate("run", "--dry-run", "--cluster-name="+name, "--nodes=2", "--kubernetes-version=1.34.3", "--create-args=--zones=z1")...).Stdout,
		"state bucket phasegate-kops-", "cluster "+name+" on aws in z1, Kubernetes 1.34.3", "control-plane machines: 1", "workers: 2")
	shell.Env = append(shell.Env, store)
	described := shell.Run(0, phasegate("run", "--dry-run", "--create-args=--control-plane-zones=a,b,c --node-count 7")...).Stdout
	testkit.Contains(t, described, "spec in gs://shared", "control-plane machines: 3", "workers: 7")
	testkit.Lacks(t, described, "bucket")
	if ran := cloud.Calls(); len(ran) > 0 {
		t.Fatalf("kops ran: %q", ran)
	}
}
