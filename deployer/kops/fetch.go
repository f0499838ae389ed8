package kops

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/phasegate/phasegate/internal/base/download"
)

func isURL(value string) bool {
	return strings.HasPrefix(value, "https://") || strings.HasPrefix(value, "http://")
}

// versionOf reads a version, or the one at the end of a release's URL.
func versionOf(release string) (*version.Version, error) {
	return version.ParseSemantic(path.Base(release))
}

// isMinorVersion is true of one such as 1.34, which kops takes but no kubelet reports.
var isMinorVersion = regexp.MustCompile(`^v?\d+\.\d+$`).MatchString

// namedMarkers are those for which the scripts of kops's jobs have a word.
var namedMarkers = map[string]string{
	"latest": "https://dl.k8s.io/release/latest.txt",
	"stable": "https://dl.k8s.io/release/stable.txt",
	"ci":     "https://storage.googleapis.com/k8s-release-dev/ci/latest.txt",
}

func checkRelease(flag, release string) error {
	if _, err := version.ParseSemantic(release); err != nil && release != "" && !isURL(release) && namedMarkers[release] == "" {
		return fmt.Errorf("%s %q is neither a full version, such as 1.34.3, nor an http or https URL, nor latest, stable or ci", flag, release)
	}
	return nil
}

// markerOf returns the URL of the marker that has to be read. It is empty for a release that is named outright.
func markerOf(release string) string {
	if _, err := versionOf(release); err != nil && isURL(release) {
		return release
	}
	return namedMarkers[release]
}

// resolveRelease turns a marker's URL into that of the release which it names.
func resolveRelease(ctx context.Context, release string) (string, error) {
	marker := markerOf(release)
	if marker == "" {
		return release, nil
	}
	named, err := fetchLine(ctx, marker)
	if err != nil {
		return "", err
	} else if _, err := version.ParseSemantic(named); err != nil {
		return "", fmt.Errorf("the marker holds %.60q, which is not a version", named)
	}
	return marker[:strings.LastIndex(marker, "/")+1] + named, nil
}

func publicAddress(ctx context.Context) (string, error) {
	line, err := fetchLine(ctx, cmp.Or(os.Getenv("PHASEGATE_PUBLIC_ADDRESS_URL"), "https://checkip.amazonaws.com"))
	if err != nil {
		return "", err
	}
	address, err := netip.ParseAddr(line)
	if err != nil {
		return "", fmt.Errorf("%.60q is not an address", line)
	}
	return netip.PrefixFrom(address, address.BitLen()).String(), nil
}

func fetchLine(ctx context.Context, url string) (string, error) {
	body, err := download.Get(ctx, url, download.Line)
	return strings.TrimSpace(string(body)), err
}
