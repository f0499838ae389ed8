// Package gcloud works on Google Cloud Storage through the gcloud program, which every job on GCE has.
package gcloud

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/phasegate/phasegate/internal/base/download"
	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/base/text"
)

// Scheme and PublicPrefix start the two URLs of an object.
const (
	Scheme       = "gs://"
	PublicPrefix = "https://storage.googleapis.com/"
)

// NoCache is the flag for an object that may be replaced. Without it, readers can get the old one for an hour.
const NoCache = "--cache-control=private, max-age=0, no-transform"

// Find fails if there is no gcloud, and says what it was needed for.
func Find(purpose string) error {
	if _, err := exec.LookPath("gcloud"); err != nil {
		return fmt.Errorf("%s needs gcloud, which is not on PATH", purpose)
	}
	return nil
}

// Storage runs gcloud storage, and returns what it printed. An error quotes its last lines.
func Storage(ctx context.Context, args ...string) ([]byte, error) {
	var stdout bytes.Buffer
	var stderr process.Tail
	argv := append([]string{"gcloud", "--quiet", "storage"}, args...)
	if err := process.Run(ctx, process.Spec{Argv: argv, Stdout: &stdout, Stderr: &stderr}); err != nil {
		return nil, fmt.Errorf("gcloud storage %s: %w%s", args[0], err, text.Quote(stderr.String()))
	}
	return stdout.Bytes(), nil
}

// PublicURL is where anyone may ask for what is at a gs:// URL.
func PublicURL(url string) string { return PublicPrefix + strings.TrimPrefix(url, Scheme) }

// FetchPublic gets a small object with no credentials. $PHASEGATE_GCS_URL can name a stand-in for Cloud Storage.
func FetchPublic(ctx context.Context, url string) ([]byte, error) {
	if object, ok := strings.CutPrefix(url, PublicPrefix); ok {
		url = strings.TrimSuffix(cmp.Or(os.Getenv("PHASEGATE_GCS_URL"), PublicPrefix), "/") + "/" + object
	}
	return download.Get(ctx, url, download.Line)
}
