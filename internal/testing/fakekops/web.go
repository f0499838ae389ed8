package fakekops

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
)

// PublicAddress is the one that callers are told that they have.
const PublicAddress = "192.0.2.7"

// release is the kops on PATH, told which version to be. It takes its own folder off PATH, or it could find itself.
const release = `#!/bin/sh
export FAKE_KOPS_VERSION="${FAKE_KOPS_VERSION:-%s}"
PATH=$(echo "$PATH" | tr : '\n' | grep -vxF "${0%%/*}" | paste -sd: -) exec kops "$@"
`

func (c *Cloud) routes() http.Handler {
	const program = runtime.GOOS + "/" + runtime.GOARCH + "/kops"
	routes := http.NewServeMux()
	routes.HandleFunc("GET /markers/address", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, PublicAddress) })
	routes.HandleFunc("GET /markers/kops.txt", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, c.URL()+"/markers/build")
	})
	routes.HandleFunc("GET /markers/{version}/stable.txt", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(w, r.PathValue("version"))
	})
	routes.HandleFunc("GET /markers/{version}/kops.txt", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(w, c.URL()+"/releases/"+r.PathValue("version"))
	})
	routes.HandleFunc("GET /markers/build/"+program, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, c.Program()) })
	routes.HandleFunc("GET /releases/{version}/"+program, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, release, r.PathValue("version"))
	})
	routes.Handle("/markers/", http.NotFoundHandler())
	routes.Handle("/releases/", http.NotFoundHandler())
	routes.Handle("/boskos/", &c.Boskos)
	routes.Handle("/gcs/", http.StripPrefix("/gcs", &c.Storage))
	routes.HandleFunc("POST /{$}", c.describeOfferings)
	routes.HandleFunc("/", c.serveS3)
	return routes
}

// ScarceType is an instance type that only the zones of ScarceRegion offer. Every zone offers every other.
const (
	ScarceType   = "p5.48xlarge"
	ScarceRegion = "us-west-2"
)

// describeOfferings is the one call of EC2 that a deployer makes.
func (c *Cloud) describeOfferings(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("Action") != "DescribeInstanceTypeOfferings" || c.Has(FewRights) {
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprint(w, "<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>")
		return
	}
	region := signedRegion(r)
	var items strings.Builder
	for i := 1; r.Form.Has(fmt.Sprint("Filter.1.Value.", i)); i++ {
		for _, letter := range "abcdf" {
			if kind := r.FormValue(fmt.Sprint("Filter.1.Value.", i)); kind != ScarceType || region == ScarceRegion {
				fmt.Fprintf(&items, "<item><instanceType>%s</instanceType><location>%s%c</location></item>", kind, region, letter)
			}
		}
	}
	_, _ = fmt.Fprintf(w, "<Response><instanceTypeOfferingSet>%s</instanceTypeOfferingSet></Response>", &items)
}
