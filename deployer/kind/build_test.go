package kind_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/fakebuild"
	"github.com/phasegate/phasegate/internal/testing/fakedocker"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func kubetest2(t *testing.T, flags ...string) []string {
	return append([]string{testkit.Build(t, "cmd/kubetest2-phasegate"), "--provider=kind", "--run-id=job"}, flags...)
}

func TestAJobThatBuildsItsNodeImage(t *testing.T) {
	shell, engine := setUp(t)
	const own = "apiVersion: v1\nkind: Config\ncontexts: [{name: own, context: {cluster: own}}]\n"
	shell.Write("mine/config", own)
	shell.Write("tools/kubetest2-tester-ginkgo", "#!/bin/sh\n[ \"$1\" = --help ] || { ginkgo && e2e.test && kubectl --kubeconfig=mine/config get nodes; }\n")
	output := shell.Run(0, append([]string{"sh", "-c", `PATH=$PWD/tools:$PATH exec "$@"`, "sh"},
		kubetest2(t, "-v", "5", "--build", "--up", "--down", "--cluster-name", "kms", "--kubeconfig=mine/config", "--test=ginkgo")...)...).Stdout
	testkit.Contains(t, output, "built e2e.test", "kms-control-plane", fakebuild.KubernetesVersion)
	testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_phasegate.xml").Passed(t, "build", "nodes", "down")
	testkit.Contains(t, engine.Calls(), "--skip-token-print --v=6")
	testkit.Contains(t, shell.Read("mine/config"), "name: own")
	testkit.Lacks(t, shell.Read("mine/config"), "kms")
	if left := engine.BuiltImages(); len(left) > 0 {
		t.Errorf("images are left: %q", left)
	}
	isEmpty(t, engine)
}

func TestABuildAloneLeavesItsImageForALaterCall(t *testing.T) {
	shell, engine := setUp(t)
	shell.Run(0, kubetest2(t, "--build")...)
	if built := strings.Join(engine.BuiltImages(), " "); built != "kindest/node:latest" || shell.Exists("_rundir/job/journal.json") {
		t.Errorf("built %q, or left a journal", built)
	}
	testkit.Contains(t, shell.Run(1, kubetest2(t, "--build", "--kube-root=absent")...).Stderr, "--kube-root", "absent")
	testkit.Contains(t, shell.Run(1, kubetest2(t, "--build", "--build-type=bazel")...).Stderr, `--build-type "bazel"`)
	isEmpty(t, engine)
}

func TestTheContainerOfAKilledBuildIsRemoved(t *testing.T) {
	shell, engine := setUp(t)
	engine.Inject(fakedocker.SlowCommit)
	running := shell.Start(phasegate("up", "--build")...)
	testkit.Eventually(t, func() error {
		if !strings.Contains(engine.Calls(), "commit ") {
			return errors.New("the image is not being saved yet")
		}
		return nil
	})
	running.Await("Building in container")
	running.Signal(syscall.SIGKILL)
	running.Wait()
	shell.Run(0, "phasegate", "down")
	isEmpty(t, engine)
}
