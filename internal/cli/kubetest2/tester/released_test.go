package tester

import (
	"testing"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestReleasedFlagsAreStillAccepted(t *testing.T) {
	parsed, err := parse([]string{"--help"})
	testkit.Must(t, err)
	testkit.StillAccepts(t, testkit.Spellings("kubetest2-tester-phasegate", parsed.flags))
}
