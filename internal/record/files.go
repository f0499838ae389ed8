package record

import (
	"errors"
	"path/filepath"

	"github.com/phasegate/phasegate/internal/files"
)

// WriteFiles writes the JUnit file, and the report as BASE.json, each in one step.
func (r *Report) WriteFiles(dir, junitName, base string) error {
	write := func(name string, encode func() ([]byte, error)) error {
		content, err := encode()
		if err != nil {
			return err
		}
		return files.Write(filepath.Join(dir, name), content, files.Public)
	}
	return errors.Join(write(junitName, r.JUnit), write(base+".json", r.JSON))
}

// Failures names the checks that did not pass.
func (r *Report) Failures() []string {
	var names []string
	add := func(checks []Check) {
		for _, check := range checks {
			if !check.Passed() {
				names = append(names, check.Name)
			}
		}
	}
	add(r.Checks)
	for _, phase := range r.Phases {
		add(phase.Checks)
		for _, feature := range phase.Features {
			add(feature.Checks)
		}
	}
	return names
}
