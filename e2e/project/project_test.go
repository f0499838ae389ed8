// Package project_test tests the project as a whole: its import rule, its docs, its workflows and how it is installed.
package project_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/phasegate/phasegate/internal/testkit"
)

func inRepository(t *testing.T) *testkit.Shell {
	t.Parallel()
	return &testkit.Shell{T: t, Dir: testkit.Root()}
}

func TestFrameworkPullsInNoProvider(t *testing.T) {
	imports := inRepository(t).Run(0, "go", "list", "-deps", "./framework/...").Stdout
	testkit.Contains(t, imports, "k8s.io/client-go")
	testkit.Lacks(t, imports, "github.com/aws/", "go.etcd.io/", "sigs.k8s.io/kind", "sigs.k8s.io/kwok", "phasegate/deployer", "phasegate/e2e")
}

func TestASeparateModuleBuildsAgainstOurs(t *testing.T) {
	t.Parallel()
	sh := &testkit.Shell{T: t, Dir: t.TempDir(), Env: []string{"GOFLAGS=-mod=mod -buildvcs=false", "GOPROXY=off"}}
	const ours = "github.com/phasegate/phasegate"
	sh.Write("go.mod", strings.Replace(testkit.Read(t, testkit.Root(), "go.mod"), ours, "example.test/suite", 1)+
		fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", ours, testkit.Root()))
	sh.Write("go.sum", testkit.Read(t, testkit.Root(), "go.sum"))
	// The manual's own code is what must compile.
	for i, block := range blocks(t, "docs/library.md", "go") {
		sh.Write(fmt.Sprintf("block%d/suite_test.go", i), block)
	}
	sh.Run(0, "go", "vet", "./...")
}

func blocks(t *testing.T, page, language string) []string {
	var found []string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(testkit.Read(t, testkit.Root(), page), -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s block", page, language)
	}
	return found
}

func TestTheTourRunsAsWritten(t *testing.T) {
	t.Parallel()
	sh := testkit.NewShell(t, "cmd/kubetest2-phasegate", "cmd/kubetest2-tester-phasegate")
	testkit.Must(t, errors.Join(os.Symlink(filepath.Join(testkit.Root(), "examples"), sh.Dir+"/examples"),
		os.Symlink(filepath.Dir(testkit.Build(t, "examples/operator/widget-operator")), sh.Dir+"/bin")))
	t.Cleanup(func() { sh.Run(0, "phasegate", "down") })
	output := sh.Run(0, "bash", "-euc", strings.Join(blocks(t, "docs/tour.md", "sh"), "\n")).Output
	testkit.Contains(t, output, "is Ready, but", "nothing is up")
}

var docCommand = regexp.MustCompile("(?m)(?:^|`|run: )((?:phasegate|kubetest2[- ]phasegate) [^`#\n|]*)")

// Commands that need a cloud, or files of the reader's own, must at least have real flags, and links must lead somewhere.
func TestEveryCommandAndLinkInTheDocs(t *testing.T) {
	t.Parallel()
	sh := testkit.NewShell(t, "cmd/kubetest2-phasegate")
	pages, err := filepath.Glob(testkit.Root() + "/docs/*.md")
	testkit.Must(t, err)
	help := map[string]string{}
	for _, page := range append(pages, testkit.Root()+"/README.md", testkit.Root()+"/CONTRIBUTING.md") {
		content := strings.ReplaceAll(testkit.Read(t, page), "\\\n", " ")
		for _, match := range docCommand.FindAllStringSubmatch(content, -1) {
			line, _, _ := strings.Cut(strings.Replace(match[1], "kubetest2 phasegate", "kubetest2-phasegate", 1), " -- ")
			command := regexp.MustCompile(`^(kubetest2-phasegate|phasegate( race)? [a-z]+)`).FindString(line)
			for _, flag := range regexp.MustCompile(`\s(--[a-z][a-z-]*)`).FindAllStringSubmatch(regexp.MustCompile(`"[^"]*"|'[^']*'`).ReplaceAllString(line, ""), -1) {
				if strings.HasSuffix(command, " down") {
					command = "phasegate up" // it also takes, and does not list, the provider's flags
				}
				if help[command] == "" {
					help[command] = sh.Run(0, append(strings.Fields(command), "--help")...).Output
				}
				if !strings.Contains(help[command], flag[1]+" ") {
					t.Errorf("%s: %s has no %s", filepath.Base(page), command, flag[1])
				}
			}
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`).FindAllStringSubmatch(content, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", filepath.Base(page), err)
			}
		}
	}
	if len(help) < 5 {
		t.Errorf("only %d commands were found", len(help))
	}
}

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

func TestAnInstallAndAnArchiveRunFromAnEmptyFolder(t *testing.T) {
	testkit.Long(t)
	sh := testkit.NewShell(t)
	sh.Run(0, "git", "clone", "--quiet", "file://"+testkit.Root(), "clone")
	sh.Run(0, "make", "-C", "clone", "install", "dist", "PREFIX="+sh.Dir+"/installed", "VERSION=v0.0.0", "PLATFORMS=linux/"+runtime.GOARCH)
	sh.Run(0, "sh", "-ec", "(cd clone/dist; sha256sum --check SHA256SUMS); mkdir unpacked empty; tar -C unpacked -xzf clone/dist/*.tar.gz; rm -rf clone")
	for _, dir := range []string{"installed/bin", "unpacked"} {
		output := sh.Run(0, "sh", "-ec", `PATH="$PWD/$0:$PATH"; cd empty; phasegate version; phasegate run; kubetest2-phasegate --up --down --test=phasegate`, dir).Stdout
		testkit.Contains(t, output, "phasegate v0.0.0", "passed in")
	}
}
