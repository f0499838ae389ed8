package providers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func optionsFor(t *testing.T, provider string) job.Options {
	options := job.Options{Providers: All, Provider: provider, RunDir: t.TempDir(), Run: "mine", Inputs: job.Inputs{Flags: job.Settings{}}}
	if provider == "kops" {
		options.Flags["cloud-provider"] = []string{"gce"}
	}
	return options
}

func TestNoRunStartsOverAFileOfTheUsers(t *testing.T) {
	const own = `{"the": "user's own"}`
	kinds := map[string]func(path string) error{
		"file": func(path string) error { return os.WriteFile(path, []byte(own), 0o600) },
		"link": func(path string) error { return os.Symlink("elsewhere", path) },
		"pipe": func(path string) error { return syscall.Mkfifo(path, 0o600) },
	}
	for provider, names := range map[string]string{
		"local": "local-cluster local-cluster/notes cluster-logs cluster-logs/mine.log", "kind": "kind.json", "eks": "eks.json eks-token",
		"kops": "kubeconfig.lock kops-cluster kops-cluster/notes kops-cluster/bin/tool", "existing": "",
	} {
		for name := range strings.FieldsSeq("kubeconfig journal.json journal.json.copy phasegate.lock " + names) {
			for kind, create := range kinds {
				options := optionsFor(t, provider)
				path := filepath.Join(options.RunDir, name)
				testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
				testkit.Must(t, create(path))
				_, err := job.Open(t.Context(), options)
				if !strings.Contains(fmt.Sprint(err), options.RunDir) {
					t.Errorf("%s, with a %s at %s: %v", provider, kind, name, err)
				}
				if kind == "file" && testkit.Read(t, path) != own {
					t.Errorf("%s changed %s", provider, name)
				}
			}
		}
	}
}

// These two can be taken down with no cloud or container engine.
func TestATeardownOfNothingLeavesTheUsersFiles(t *testing.T) {
	for _, provider := range []string{"local", "existing"} {
		options := optionsFor(t, provider)
		kept := []string{testkit.Write(t, options.RunDir, "kubeconfig", "own"), testkit.Write(t, options.RunDir, "local-cluster/notes", "own")}
		opened, err := job.Reopen(options)
		testkit.Must(t, err)
		testkit.Contains(t, fmt.Sprint(phase.Runner{Provider: opened.Provider()}.Run(t.Context(), "")), "kubeconfig is in the way")
		testkit.Must(t, opened.Close(opened.Down(t.Context())))
		for _, path := range kept {
			testkit.Contains(t, testkit.Read(t, path), "own")
		}
	}
}

func TestAResumedRunMayRaiseAProvidersTimeouts(t *testing.T) {
	for flag, provider := range map[string]string{
		"cluster-creation-timeout": "eks", "node-creation-timeout": "eks", "node-ready-timeout": "eks", "validation-wait": "kops",
	} {
		options := optionsFor(t, provider)
		stored := fmt.Sprintf(`{"version": 1, "run": "mine", "provider": %q, "settings": {%q: ["1m"]}}`, provider, flag)
		if provider == "kops" {
			stored = strings.Replace(stored, `"settings": {`, `"settings": {"cloud-provider": ["gce"], `, 1)
		}
		testkit.Write(t, options.RunDir, "journal.json", stored)
		options.Flags[flag] = []string{"40m"}
		opened, err := job.Open(t.Context(), options)
		testkit.Must(t, err)
		testkit.Must(t, opened.Close(nil))
	}
}

// To the existing provider it is the file to read, and these would write to it.
func TestAPlansKubeconfigIsNotTakenOverByAnotherProvider(t *testing.T) {
	for _, provider := range []string{"kind", "kops"} {
		options := optionsFor(t, provider)
		dir := t.TempDir()
		testkit.Write(t, dir, "production", "a file that these would refuse")
		options.Plan = testkit.Write(t, dir, "plan.yaml", "apiVersion: phasegate/v1\nprovider: existing\noptions: {kubeconfig: production}\n")
		description, blockers := job.DryRun(t.Context(), options)
		testkit.Contains(t, description, "control-plane")
		testkit.Lacks(t, fmt.Sprint(blockers), "production")
	}
}
