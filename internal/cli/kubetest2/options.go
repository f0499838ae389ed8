// Package kubetest2 implements the contract between kubetest2, a deployer
// program and a tester program: flags, environment, order of steps and files.
package kubetest2

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/phasegate/phasegate/internal/base/files"
)

// Options are the flags that every deployer has.
type Options struct {
	// Help asks for the usage and nothing else. An empty command line does too.
	Help bool
	// Build, Up and Down each ask for the step of that name.
	Build, Up, Down bool
	// Test names the tester. Empty runs none.
	Test string
	// TesterArgs are the words after the first --.
	TesterArgs []string
	// SkipTestJUnitReport leaves the Test case out of junit_runner.xml.
	SkipTestJUnitReport bool
	// RunID is the same in each call on one cluster. Parse never leaves it empty.
	RunID string
	// Artifacts is the folder that is published. Parse never leaves it empty.
	Artifacts string
	// RunDirInArtifacts puts the testers' run directory in that folder.
	RunDirInArtifacts bool
	// PreTestCmd and PostTestCmd run before and after the tester. Empty runs nothing.
	PreTestCmd, PostTestCmd []string
	// TestTimeout limits the tester and each of those. Zero means no limit.
	TestTimeout time.Duration
	// Grace is the job.Command's of each. The deployer sets it, having the flag for its own commands.
	Grace time.Duration

	// runDirParent is --rundir. Empty means $KUBETEST2_RUN_DIR, or _rundir.
	runDirParent string
	// earlierParent takes the place of _rundir if an earlier call of the run had its directory there. It may be empty.
	earlierParent string
	// unnamed is set when RunID was made up, so that no earlier call can have had it.
	unnamed bool
}

const defaultRunDirParent = "_rundir"

// AddFlags defines the common flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVarP(&o.Help, "help", "h", false, "show this help")
	flags.BoolVar(&o.Build, "build", false, "kops: build and stage kops or Kubernetes; kind: build the node image")
	flags.BoolVar(&o.Up, "up", false, "bring the cluster up")
	flags.BoolVar(&o.Down, "down", false, "take the cluster down")
	flags.StringVar(&o.Test, "test", "", "run kubetest2-tester-`NAME`, with the arguments after --")
	flags.DurationVar(&o.TestTimeout, "test-timeout", 0, "stop the tester, or a pre- or post-test command, after this long")
	flags.BoolVar(&o.SkipTestJUnitReport, "skip-test-junit-report", false, "leave the Test case out of junit_runner.xml")
	flags.StringVar(&o.RunID, "run-id", "", "the run's name, the same in each call on one cluster (default $PROW_JOB_ID, or a random one)")
	flags.StringVar(&o.Artifacts, "artifacts", "", "the folder for reports and logs (default $ARTIFACTS, or _artifacts)")
	flags.StringVar(&o.runDirParent, "rundir", "", "the parent of the run directory (default $KUBETEST2_RUN_DIR, or _rundir)")
	flags.BoolVar(&o.RunDirInArtifacts, "rundir-in-artifacts", false,
		"put the tester's run directory in the artifacts; credentials stay out")
	flags.StringSliceVar(&o.PreTestCmd, "pre-test-cmd", nil, "a command to run before the tester, its words separated by commas")
	flags.StringSliceVar(&o.PostTestCmd, "post-test-cmd", nil, "a command to run after the tester, its words separated by commas")
}

// Parse reads the command line. Everything after the first bare -- is the tester's.
func (o *Options) Parse(flags *pflag.FlagSet, args []string) error {
	if split := slices.Index(args, "--"); split >= 0 {
		o.TesterArgs = args[split+1:]
		args = args[:split]
	}
	err := flags.Parse(args)
	if len(args) == 0 || slices.Contains(args, "-h") || slices.Contains(args, "--help") {
		o.Help = true
		err = nil // help beats a bad flag
	}
	o.RunID = cmp.Or(o.RunID, os.Getenv("PROW_JOB_ID"))
	o.unnamed = o.RunID == ""
	if o.unnamed {
		o.RunID = string(uuid.NewUUID())
	}
	o.Artifacts = cmp.Or(o.Artifacts, absolute(cmp.Or(os.Getenv("ARTIFACTS"), "_artifacts")))
	if !o.Up { // in another folder, that asks for another cluster
		o.earlierParent = o.findEarlierParent()
	}
	return err
}

// findEarlierParent keeps a script's cd from costing it the run directory, and with that the lease and the logs.
func (o *Options) findEarlierParent() string {
	metadata := ReadMetadata(o.Artifacts)
	parent := metadata[runDirParentKey]
	if metadata[runKey] != o.RunID || !files.Exists(filepath.Join(parent, o.RunID)) || files.Exists(filepath.Join(defaultRunDirParent, o.RunID)) {
		return ""
	}
	return parent
}

func absolute(path string) string {
	resolved, _ := filepath.Abs(path) // with no working directory, the relative path will fail by name
	return cmp.Or(resolved, path)
}

// RunDir is the run directory that testers are given.
func (o *Options) RunDir() string {
	if o.RunDirInArtifacts {
		return filepath.Join(o.Artifacts, cmp.Or(o.runDirParent, defaultRunDirParent), o.RunID)
	}
	return o.PrivateDir()
}

// PrivateDir is for the kubeconfig and other credentials. It is RunDir, unless that is to be published.
func (o *Options) PrivateDir() string {
	return filepath.Join(cmp.Or(o.runDirParent, absolute(cmp.Or(os.Getenv("KUBETEST2_RUN_DIR"), o.earlierParent, defaultRunDirParent))), o.RunID)
}

// FindTester returns a tester's program: from PATH, or else from beside our own, as in a build's or an archive's folder.
func FindTester(name string) (string, error) {
	program := "kubetest2-tester-" + name
	self, _ := os.Executable() // with none, only PATH is looked in
	for _, candidate := range []string{program, filepath.Join(filepath.Dir(self), program)} {
		if found, err := exec.LookPath(candidate); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("there is no tester named %q: %s is not on PATH", name, program)
}

// environ adds the contract's variables to a deployer's own.
func (o *Options) environ(deployers []string) []string {
	path := os.Getenv("PATH")
	for _, variable := range deployers {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = value
		}
	}
	return append(deployers,
		"PATH="+absolute(o.RunDir())+string(os.PathListSeparator)+path,
		"ARTIFACTS="+o.Artifacts, "KUBETEST2_RUN_DIR="+o.RunDir(), "KUBETEST2_RUN_ID="+o.RunID)
}

// expand treats a hook's words as kubetest2 does: a word with \$ in it has only that unescaped.
func expand(words []string, getenv func(string) string) []string {
	expanded := make([]string, len(words))
	for i, word := range words {
		if strings.Contains(word, `\$`) {
			expanded[i] = strings.ReplaceAll(word, `\$`, "$")
		} else {
			expanded[i] = os.Expand(word, getenv)
		}
	}
	return expanded
}
