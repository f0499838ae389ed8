package kubetest2

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// parse runs with only the given variables of the contract set.
func parse(t *testing.T, env map[string]string, line string) (*Options, error) {
	for _, name := range []string{"PROW_JOB_ID", "ARTIFACTS", "KUBETEST2_RUN_DIR"} {
		t.Setenv(name, env[name])
	}
	options := &Options{}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddFlags(flags)
	return options, options.Parse(flags, strings.Fields(line))
}

func TestAllAfterTheFirstDoubleDashIsTheTesters(t *testing.T) {
	options, err := parse(t, nil, "--up --test=x -- --down --help -- more")
	testkit.Must(t, err)
	if !options.Up || options.Down || options.Help || !slices.Equal(options.TesterArgs, []string{"--down", "--help", "--", "more"}) {
		t.Errorf("got %+v", options)
	}
}

func TestHelpBeatsABadFlag(t *testing.T) {
	for line, help := range map[string]bool{"": true, "--bogus -h": true, "--bogus --help": true, "--bogus": false, "--bogus -- -h": false} {
		if options, err := parse(t, nil, line); options.Help != help || (err == nil) != help {
			t.Errorf("%q: help is %t, with %v", line, options.Help, err)
		}
	}
}

func TestFlagsOutrankTheEnvironment(t *testing.T) {
	prow := map[string]string{"PROW_JOB_ID": "job", "ARTIFACTS": "/logs", "KUBETEST2_RUN_DIR": "/runs"}
	// Each has the artifacts, the testers' run directory and the private one.
	for line, want := range map[string][]string{
		"--up":                                   {"/logs", "/runs/job", "/runs/job"},
		"--run-id=id --artifacts=/a --rundir=/r": {"/a", "/r/id", "/r/id"},
		"--rundir-in-artifacts":                  {"/logs", "/logs/_rundir/job", "/runs/job"},
	} {
		options, err := parse(t, prow, line)
		testkit.Must(t, err)
		if got := []string{options.Artifacts, options.RunDir(), options.PrivateDir()}; !slices.Equal(got, want) || options.unnamed {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestARunThatNobodyNamedGetsANameOfItsOwn(t *testing.T) {
	first, _ := parse(t, nil, "--up")
	second, _ := parse(t, nil, "--up")
	if !first.unnamed || first.RunID == second.RunID {
		t.Errorf("got %+v and %+v", first, second)
	}
}

func TestAWordWithAnEscapedDollarIsNotExpanded(t *testing.T) {
	got := expand([]string{"plain", "$ONE/${TWO}", `\$ONE $TWO`}, strings.ToLower)
	if want := []string{"plain", "one/two", "$ONE $TWO"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheRunDirectoryGoesBeforeTheDeployersPath(t *testing.T) {
	options, err := parse(t, nil, "--run-id=id --rundir=/r")
	testkit.Must(t, err)
	testkit.Contains(t, strings.Join(options.environ([]string{"PATH=/cluster/bin"}), "\n"), "\nPATH=/r/id:/cluster/bin\n")
}

func TestMetadataKeepsTheStringsOfAnyFile(t *testing.T) {
	for content, want := range map[string]Metadata{`{"a": "b"}`: {"a": "b"}, "null": {}, "[1]": {}, `{"cut`: {}} {
		dir := t.TempDir()
		testkit.Write(t, dir, "metadata.json", content)
		if got := ReadMetadata(dir); got == nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %#v", content, got)
		}
	}
}

func TestALaterCallFindsTheRunDirectoryOfItsOwnRunOnly(t *testing.T) {
	artifacts, earlier, here := t.TempDir(), t.TempDir(), t.TempDir()
	t.Chdir(here)
	testkit.Write(t, earlier, "job/journal.json", "")
	testkit.Write(t, earlier, "other/journal.json", "")
	testkit.Must(t, Metadata{runKey: "job", runDirParentKey: earlier}.Write(artifacts))
	for line, want := range map[string]string{
		"--run-id=job": earlier + "/job", "--run-id=other": here + "/_rundir/other", "--run-id=job --rundir=/r": "/r/job",
		"--run-id=job --up": here + "/_rundir/job",
	} {
		options, err := parse(t, map[string]string{"ARTIFACTS": artifacts}, line)
		testkit.Must(t, err)
		if got := options.PrivateDir(); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}
