package explore_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/phasegate/phasegate/internal/job/record"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// explore runs phasegate explore, and requires its exit code.
func explore(sh *testkit.Shell, code int, args ...string) (*record.Exploration, testkit.Result) {
	sh.T.Helper()
	result := sh.Run(code, append([]string{"phasegate", "explore", "-o", "json"}, args...)...)
	var report record.Report
	testkit.Must(sh.T, json.Unmarshal([]byte(result.Stdout), &report))
	return report.Exploration, result
}

func lostWindows(results *record.Exploration) (names []string) {
	for _, finding := range results.Findings {
		names = append(names, finding.Window)
	}
	slices.Sort(names)
	return names
}

func requireLost(t *testing.T, results *record.Exploration, windows ...string) {
	t.Helper()
	if got := lostWindows(results); !slices.Equal(got, windows) {
		t.Fatalf("it lost %q, want %q\n%+v", got, windows, results)
	}
}

func TestEachRaceIsFoundAndReportedAndItsAdviceWorks(t *testing.T) {
	t.Parallel()
	sh := testkit.NewShell(t)
	const usersOwn = "not a kubeconfig, so that any use of it fails"
	sh.Write("no-kubeconfig", usersOwn)
	sh.Write("hook.yaml", strings.ReplaceAll("---\n"+strings.Join(with(served, lab.Webhook{}.String()), "\n---\n"), "$NS", "default"))
	const script = `#!/bin/sh -e
echo '<b>begun</b>'
kubectl create namespace a
kubectl create namespace b
kubectl apply -f hook.yaml
sleep 1
account/a
kubectl -n a run first ` + image + `
account/b
kubectl -n b run second ` + image + `
webhook/default
kubectl create configmap next
`
	lost := []string{"account/a", "account/b", "webhook/default"}
	sh.Write("install.sh", strings.NewReplacer(lost[0], "", lost[1], "", lost[2], "").Replace(script))
	sh.Env = append(sh.Env, "GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY=summary.md")
	results, result := explore(sh, 1, "--", "./install.sh")
	requireLost(t, results, lost...)

	const fix = "phasegate wait webhook/default"
	testkit.Contains(t, result.Stderr, "it will now be run several more times", "::error title=webhook/default::")
	cases := testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_explore.xml")
	testkit.Contains(t, cases["webhook/default"], "failed: create configmap/default/next failed: the pods were Ready", fix)
	testkit.Contains(t, cases["endpoints/default/hook"], "skipped")
	testkit.Contains(t, sh.Read("summary.md"), fix, "phasegate explore -o json --only webhook/default -- ./install.sh")
	testkit.Contains(t, sh.Read("_artifacts/explore.html"), fix, "begun")
	testkit.Lacks(t, sh.Read("_artifacts/explore.html"), "<b>begun")
	if sh.Read("no-kubeconfig") != usersOwn {
		t.Error("the user's kubeconfig has changed")
	}

	mended := script
	for _, finding := range results.Findings {
		mended = strings.Replace(mended, "\n"+finding.Window+"\n", "\n"+finding.Fix+"\n", 1)
	}
	sh.Write("install.sh", mended)
	sound := sh.Run(0, "phasegate", "explore", "--", "./install.sh")
	testkit.Contains(t, sound.Stdout, "✓ 6 windows were waited for, and 2 not needed")
	testkit.Lacks(t, sound.Output, "begun")
	sh.NothingRuns()
}

func TestOnlyShowsOneRaceAgain(t *testing.T) {
	t.Parallel()
	sh := testkit.NewShell(t)
	sh.Write("a b.sh", "#!/bin/sh -e\nkubectl create namespace a\nkubectl create namespace b\nkubectl -n a run x "+image+"\nkubectl -n b run x "+image)
	result := sh.Run(1, "phasegate", "explore", "--only", "account/b", "--", "./a b.sh")
	const want = `✗ account  b
    create pod/b/x failed: the namespace did not have its default ServiceAccount yet
    before that request, add:  phasegate wait namespace/b
    to see it again:           phasegate explore --only account/b -- './a b.sh'
`
	if result.Stdout != want {
		t.Errorf("got:\n%s", result.Stdout)
	}
	testkit.Contains(t, result.Stderr, `serviceaccount "default" not found`)
}

func TestACommandThatCannotBeJudged(t *testing.T) {
	for name, c := range map[string]struct {
		code   int
		script string
		says   []string
	}{
		"opens no window": {0, "kubectl get nodes", []string{"no window opened, so nothing was tested"}},
		"always fails":    {3, "kubectl get configmap absent", []string{"fails with nothing held back", `"absent" not found`}},
		"runs only once":  {3, "kubectl create namespace a; mkdir once", []string{"fails when it is run again with nothing held back"}},
		"hangs in silence": {
			3, "kubectl create namespace a; kubectl -n a get serviceaccount default || exec sleep 600",
			[]string{"? account  a", "inconclusive: the command did not go on", "would count is: phasegate wait namespace/a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := testkit.NewShell(t)
			testkit.Contains(t, sh.Run(c.code, "phasegate", "explore", "--patience=3s", "--", "sh", "-ec", c.script).Output, c.says...)
			sh.NothingRuns()
		})
	}
}

func TestBadUsageStartsNoCluster(t *testing.T) {
	t.Parallel()
	sh := testkit.NewShell(t)
	sh.Write("bad.yaml", "apiVersion: phasegate/v1\nphaces: []\n")
	for args, says := range map[string]string{
		"true":                  "write phasegate explore [PLAN] -- COMMAND",
		"--":                    "write phasegate explore [PLAN] -- COMMAND",
		"-- ./absent.sh":        "./absent.sh",
		"--only webhok -- true": `did you mean "webhook"`,
		"--patience 0 -- true":  "--patience must be above zero",
		"-f - -- true":          "each run needs it",
		"bad.yaml -- true":      "bad.yaml:2",
	} {
		testkit.Contains(t, sh.Run(2, append([]string{"phasegate", "explore"}, strings.Fields(args)...)...).Stderr, says)
	}
}
