package job

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// The annotations of a provider's flags.
const (
	adjustableAnnotation = "phasegate/adjustable"
	latestAnnotation     = "phasegate/latest"
	ownAnnotation        = "phasegate/own"
	fileAnnotation       = "phasegate/file"
	programAnnotation    = "phasegate/program"
)

// MarkAdjustable says that a resumed run may change these flags of a provider. The others describe the cluster.
func MarkAdjustable(flags *pflag.FlagSet, names ...string) {
	annotate(flags, adjustableAnnotation, names)
}

// MarkLatest is MarkAdjustable for flags that a command which only tests or tears down may change too.
func MarkLatest(flags *pflag.FlagSet, names ...string) {
	MarkAdjustable(flags, names...)
	annotate(flags, latestAnnotation, names)
}

// MarkOwn says that these flags of a provider mean something else to another, so that a plan written for that one does not set them.
func MarkOwn(flags *pflag.FlagSet, names ...string) { annotate(flags, ownAnnotation, names) }

// isShared is true of a flag that a provider has, and that means the same to every provider that has it.
func isShared(flag *pflag.Flag) bool {
	if flag == nil {
		return false
	}
	_, isOwn := flag.Annotations[ownAnnotation]
	return !isOwn
}

// MarkFiles says that these flags of a provider name files. In a plan's options they are relative to the plan.
func MarkFiles(flags *pflag.FlagSet, names ...string) { annotate(flags, fileAnnotation, names) }

// MarkProgram is MarkFiles for a flag whose value, if it has no slash, is looked for on PATH.
// If the flag's type is written as KEY=PATH, that is said of the path.
func MarkProgram(flags *pflag.FlagSet, name string) {
	annotate(flags, programAnnotation, []string{name})
}

func annotate(flags *pflag.FlagSet, annotation string, names []string) {
	for _, name := range names {
		if err := flags.SetAnnotation(name, annotation, nil); err != nil {
			panic(err) // a provider has misspelt its own flag
		}
	}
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
		var key string
		if name, path, keyed := strings.Cut(value, "="); keyed && strings.Contains(flag.Value.Type(), "=") {
			key, value = name+"=", path
		}
		if (isFile && value != "") || (isProgram && strings.Contains(value, "/")) {
			if absolute, err := filepath.Abs(locate(value)); err == nil { // else the relative path will fail by name
				values[i] = key + absolute
			}
		}
	}
	return values
}
