// Package fakebuild is a make, and checkouts of kops and Kubernetes for it to build. A file named "broken" in a checkout fails its build.
package fakebuild

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"

	"github.com/phasegate/phasegate/internal/base/files"
)

// KubernetesVersion is that of the checkout.
const KubernetesVersion = "v1.35.0-alpha.1.7+abcdef0"

//go:embed make.sh
var makeScript []byte

// Install puts make in a folder that is on PATH, and returns a GOPATH inside it. The kops that it builds is a copy of the one in that folder.
func Install(dir string) (gopath string, err error) {
	gopath = filepath.Join(dir, "gopath")
	kubernetes := filepath.Join(gopath, "src", "k8s.io", "kubernetes")
	status := "#!/bin/sh\necho gitVersion " + KubernetesVersion + "\n"
	return gopath, errors.Join(
		files.Write(filepath.Join(dir, "make"), makeScript, files.Program),
		os.MkdirAll(filepath.Join(gopath, "src", "k8s.io", "kops"), files.PrivateDir),
		os.MkdirAll(filepath.Join(kubernetes, "hack"), files.PrivateDir),
		files.Write(filepath.Join(kubernetes, "go.mod"), []byte("module k8s.io/kubernetes\n"), files.Private),
		files.Write(filepath.Join(kubernetes, "hack", "print-workspace-status.sh"), []byte(status), files.Program),
	)
}
