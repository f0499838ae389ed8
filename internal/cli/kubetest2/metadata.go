package kubetest2

import (
	"encoding/json"
	"path/filepath"

	"github.com/phasegate/phasegate/internal/base/files"
)

// Metadata is metadata.json. Upstream's testers fail on any value that is not a string.
type Metadata map[string]string

// Keys that a tester adds, and that upstream's testers refuse to find there already.
const (
	TesterVersionKey = "tester-version"
	jobVersionKey    = "job-version"
)

const (
	runKey = "phasegate-run-id"
	// runDirParentKey leads a later call to the run directory, if its script has changed its folder meanwhile.
	runDirParentKey = "phasegate-rundir"
	// failedTesterKey keeps a failure for later calls when the tester has no case in junit_runner.xml.
	failedTesterKey = "phasegate-failed-tester"
)

func metadataPath(artifacts string) string { return filepath.Join(artifacts, "metadata.json") }

// ReadMetadata returns what there is of the file's strings.
func ReadMetadata(artifacts string) Metadata {
	read := Metadata{}
	if encoded, err := files.Read(metadataPath(artifacts)); err == nil {
		_ = json.Unmarshal(encoded, &read) // it keeps all that it could decode
	}
	if read == nil {
		return Metadata{}
	}
	return read
}

// Write replaces the file in one step.
func (m Metadata) Write(artifacts string) error {
	encoded, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return files.Write(metadataPath(artifacts), append(encoded, '\n'), files.Public)
}
