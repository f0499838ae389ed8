package kops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/phasegate/phasegate/internal/kube"
)

func isURL(value string) bool {
	return strings.HasPrefix(value, "https://") || strings.HasPrefix(value, "http://")
}

// versionOf reads a version, or the one at the end of a release's URL.
func versionOf(release string) (*version.Version, error) {
	return version.ParseSemantic(path.Base(release))
}

func checkRelease(flag, release string) error {
	if _, err := version.ParseSemantic(release); err != nil && release != "" && !isURL(release) {
		return fmt.Errorf("%s %q is neither a full version, such as 1.34.3, nor a URL", flag, release)
	}
	return nil
}

// resolveRelease turns a marker's URL into that of the release which it names.
func resolveRelease(ctx context.Context, release string) (string, error) {
	if _, err := versionOf(release); err == nil {
		return release, nil
	}
	named, err := fetchLine(ctx, release)
	if err != nil {
		return "", err
	} else if _, err := version.ParseSemantic(named); err != nil {
		return "", fmt.Errorf("the marker holds %.60q, which is not a version", named)
	}
	return release[:strings.LastIndex(release, "/")+1] + named, nil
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
	const longest, timeout = 4 << 10, time.Minute
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := fetch(ctx, url, longest)
	return strings.TrimSpace(string(body)), err
}

// fetch tries again after a broken connection or a server's error, which would otherwise cost a whole job.
func fetch(ctx context.Context, url string, longest int64) ([]byte, error) {
	const attempts, pause = 3, 500 * time.Millisecond
	for attempt := 1; ; attempt++ {
		body, err := fetchOnce(ctx, url, longest)
		if _, final := errors.AsType[refusal](err); err == nil || final || attempt == attempts || !kube.Pause(ctx, pause) {
			return body, err
		}
	}
}

// refusal is an answer that asking again would not change.
type refusal struct{ error }

func fetchOnce(ctx context.Context, url string, longest int64) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, refusal{err}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		if err = fmt.Errorf("GET %s: %s", request.URL.Redacted(), response.Status); response.StatusCode < http.StatusInternalServerError {
			err = refusal{err}
		}
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, longest+1))
	if int64(len(body)) > longest {
		return nil, refusal{fmt.Errorf("GET %s: the answer is over %d bytes", request.URL.Redacted(), longest)}
	}
	return body, err
}
