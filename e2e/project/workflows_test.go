package project_test

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestWorkflowsPassActionlintAndPutNoInputInAShell(t *testing.T) {
	workflows, err := filepath.Glob(testkit.Root() + "/.github/workflows/*.yml")
	testkit.Must(t, err)
	inRepository(t).Run(0, append([]string{testkit.Tool(t, "actionlint", "actionlint")}, workflows...)...)
	for _, file := range append(workflows, testkit.Root()+"/.github/actions/phasegate/action.yml") {
		if found := regexp.MustCompile(`run:.*\$\{\{`).FindString(testkit.Read(t, file)); found != "" {
			t.Errorf("%s: %s", file, found)
		}
	}
}

func TestTheActionRunsAPlanAndAWait(t *testing.T) {
	t.Parallel()
	sh := testkit.NewShell(t)
	const plan = "$(touch pwned) plan.yaml"
	sh.Write(plan, "apiVersion: phasegate/v1")
	sh.Env = append(sh.Env, "RUNNER_TEMP="+sh.Dir, "GITHUB_ENV=env", "GITHUB_OUTPUT=output", "GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY=summary",
		"INPUT_PLAN="+plan, "INPUT_ARGS=--until=control-plane\n", "INPUT_WAIT=  deploy/`touch pwned`\r\n\n--timeout=3s")
	t.Cleanup(func() { sh.Run(0, "phasegate", "down", "--run-dir=phasegate-run") })
	testkit.Contains(t, sh.Run(1, testkit.Root()+"/.github/actions/phasegate/run.sh").Stderr, "::error title=deployment/default/`touch pwned`::")
	testkit.Contains(t, sh.Read("env")+sh.Read("summary"), "KUBECONFIG="+sh.Dir+"/phasegate-run/kubeconfig\n", "phasegate passed", "phasegate failed")
	if sh.Exists("pwned") {
		t.Error("an input ran as code")
	}
}

func TestTheActionExplores(t *testing.T) {
	t.Parallel()
	sh := testkit.NewShell(t)
	action := testkit.Root() + "/.github/actions/phasegate/run.sh"
	sh.Env = append(sh.Env, "GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY=summary")
	sh.Env = append(sh.Env, "INPUT_PLAN=", "INPUT_ARGS=", "INPUT_WAIT=", "INPUT_EXPLORE=--\ntouch\n$(one) file\n")
	testkit.Contains(t, sh.Run(2, "env", "INPUT_WAIT=nodes", action).Stdout, "it cannot share a step")
	sh.Run(0, action)
	testkit.Contains(t, sh.Read("summary")+sh.Read("$(one) file"), "0 races in 0 windows")
}
