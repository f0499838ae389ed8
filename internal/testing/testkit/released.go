package testkit

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// Spellings lists each way to write a command's flags, as "COMMAND --flag" or, if it needs a value, "COMMAND --flag TYPE".
func Spellings(command string, flags *pflag.FlagSet) []string {
	spellings := []string{command}
	flags.VisitAll(func(flag *pflag.Flag) {
		value := ""
		if flag.NoOptDefVal == "" {
			value = " " + flag.Value.Type()
		}
		spellings = append(spellings, fmt.Sprintf("%s --%s%s", command, flag.Name, value))
		if flag.Shorthand != "" {
			spellings = append(spellings, fmt.Sprintf("%s -%s%s", command, flag.Shorthand, value))
		}
	})
	return spellings
}

// StillAccepts fails the test for each line of testdata/released-flags.txt that is not among the spellings.
func StillAccepts(t testing.TB, spellings []string) {
	t.Helper()
	for line := range strings.Lines(Read(t, "testdata", "released-flags.txt")) {
		released := strings.TrimSpace(line)
		// A flag that has become repeatable still takes every value that it took.
		if !slices.Contains(spellings, released) && !slices.Contains(spellings, released+"Array") {
			t.Errorf("a release accepted %q, and this build does not", released)
		}
	}
}
