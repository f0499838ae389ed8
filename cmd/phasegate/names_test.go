package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestUnderTheirNamesItIsTheKubetest2Programs(t *testing.T) {
	t.Parallel()
	sh := testkit.NewShell(t)
	for _, name := range []string{"kubetest2-phasegate-v1", "kubetest2-tester-phasegate"} {
		testkit.Must(t, os.Symlink(testkit.Build(t, "cmd/phasegate"), filepath.Join(sh.Dir, name)))
	}
	usage := sh.Run(0, "sh", "-c", `PATH="$PWD" kubetest2-phasegate-v1 --test=phasegate --help`).Stderr
	testkit.Contains(t, usage, "kubetest2 phasegate [flags]", "kubetest2-tester-phasegate [flags]")
}
