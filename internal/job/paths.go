package job

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// The annotations of the flags that name files.
const (
	fileAnnotation    = "phasegate/file"
	programAnnotation = "phasegate/program"
)

// MarkFiles says that these flags of a provider name files. In a plan's options they are relative to the plan.
func MarkFiles(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{fileAnnotation: nil}
	}
}

// MarkProgram is MarkFiles for a flag whose value, if it has no slash, is looked for on PATH.
func MarkProgram(flags *pflag.FlagSet, name string) {
	flags.Lookup(name).Annotations = map[string][]string{programAnnotation: nil}
}

// anchored makes a flag's paths absolute, so that they mean the same to a later command in another folder.
func anchored(flag *pflag.Flag, values []string, locate func(string) string) []string {
	if flag == nil {
		return values
	}
	_, isFile := flag.Annotations[fileAnnotation]
	_, isProgram := flag.Annotations[programAnnotation]
	values = slices.Clone(values)
	for i, value := range values {
		if (isFile && value != "") || (isProgram && strings.Contains(value, "/")) {
			if absolute, err := filepath.Abs(locate(value)); err == nil { // else the relative path will fail by name
				values[i] = absolute
			}
		}
	}
	return values
}
