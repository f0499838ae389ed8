package kops

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/gcloud"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
)

const baseURLVariable = "KOPS_BASE_URL"

func (p *Provider) kops() kopscli.CLI {
	saved := p.state.Get()
	env := p.options.variables()
	if arch := p.options.arch(); arch != "" {
		env = append(env, "KOPS_ARCH="+arch) // or kops would look for the files of every architecture
	}
	// After an upgrade of kops, the variable that we inherit names the files of the earlier one.
	if saved.NextInUse {
		env = append(env, baseURLVariable+"="+p.options.forMachines(saved.BaseURL))
	} else if base := cmp.Or(saved.BaseURL, p.options.getenv(baseURLVariable)); base != "" {
		env = append(env, baseURLVariable+"="+p.options.forMachines(base))
	}
	return kopscli.CLI{
		Program: p.program(), Version: saved.KopsVersion, Store: saved.Store, Kubeconfig: p.Kubeconfig(),
		Env: env, Lease: p.options.Lease, Log: p.log(),
	}
}

// firstWithGS is the first kops whose machines can fetch a gs:// URL.
var firstWithGS = version.MustParseSemantic("1.37.0-alpha.1")

// forMachines has a job's machines on GCE fetch a build with their own accounts, as under kubetest2-kops.
func (o Options) forMachines(baseURL string) string {
	object, isInGCS := strings.CutPrefix(baseURL, gcloud.PublicPrefix)
	if built, err := versionOf(baseURL); err == nil && built.AtLeast(firstWithGS) && isInGCS && o.Kubetest2Defaults && o.CloudProvider == gce {
		return gcloud.Scheme + object
	}
	return baseURL
}

// Environ lets users' commands and testers run the same kops on the same cluster.
func (p *Provider) Environ() []string {
	return append(p.clusterVariables(), "PATH="+filepath.Dir(p.program())+string(os.PathListSeparator)+p.options.getenv("PATH"))
}

// clusterVariables leave out KOPS_CLUSTER_NAME. With that set, kops refuses a name as an argument, which is how its tester gives it.
func (p *Provider) clusterVariables() []string {
	saved := p.state.Get()
	linked, _ := os.Readlink(p.program()) // a download is no link
	variables := p.kops().Environ()
	for _, variable := range [][2]string{
		{kopscli.StoreVariable, saved.Store}, {"CLUSTER_NAME", saved.Name}, {"KOPS", cmp.Or(linked, p.program())},
		{"KUBE_SSH_USER", saved.SSH.User}, {"KUBE_SSH_KEY_PATH", saved.SSH.PrivateKey},
		{"GCP_PROJECT", p.options.project()}, {"PROJECT", p.options.project()},
	} {
		if variable[1] != "" {
			variables = append(variables, variable[0]+"="+variable[1])
		}
	}
	return variables
}

var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// writeEnvFile quotes the values, since scripts source the file.
func (p *Provider) writeEnvFile() error {
	if p.options.EnvFile == "" {
		return nil
	}
	var lines strings.Builder
	for _, variable := range p.clusterVariables() {
		if name, value, _ := strings.Cut(variable, "="); shellName.MatchString(name) {
			fmt.Fprintf(&lines, "%s=%s\n", name, shellescape.Quote(value))
		}
	}
	if err := files.Write(p.options.EnvFile, []byte(lines.String()), files.Private); err != nil {
		return fmt.Errorf("--env-file: %w", err)
	}
	return nil
}

var nextVariable = regexp.MustCompile(`,([A-Z_][A-Z0-9_]*=)`)

// splitEnv reads A=1,B=2 as two variables, as kubetest2-kops does. Any other comma is part of a value.
func splitEnv(entries []string) (split []string) {
	for _, entry := range entries {
		split = append(split, strings.Split(nextVariable.ReplaceAllString(entry, "\x00$1"), "\x00")...)
	}
	return split
}

func (o Options) checkEnv() error {
	for _, entry := range o.Env {
		switch name, _, _ := strings.Cut(entry, "="); name {
		case "":
			return errors.New("--env takes NAME=VALUE")
		case "KUBECONFIG":
			return errors.New("--env cannot set KUBECONFIG: kops is given a file of its own in the run directory; for a copy, give --kubeconfig")
		}
	}
	if o.CloudProvider == aws && o.makesStateBucket() {
		return o.checkSameAccount()
	}
	return nil
}

// checkSameAccount fails if kops might use another AWS account than we would.
func (o Options) checkSameAccount() error {
	for _, entry := range o.Env {
		switch name, _, _ := strings.Cut(entry, "="); name {
		case "AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE":
			return fmt.Errorf("--env %s would reach kops but not the making of its buckets; export it instead", name)
		}
	}
	return nil
}

// variables leaves out a bare NAME, which kops inherits in any case.
func (o Options) variables() []string {
	variables := []string{"KOPS_RUN_TOO_NEW_VERSION=1"}
	for _, entry := range o.Env {
		if strings.Contains(entry, "=") {
			variables = append(variables, entry)
		}
	}
	return variables
}

// getenv returns the first of the variables that kops would find set.
func (o Options) getenv(names ...string) (found string) {
	for _, name := range names {
		value := o.Lease.Getenv(name)
		for _, entry := range o.Env {
			if given, ok := strings.CutPrefix(entry, name+"="); ok {
				value = given
			}
		}
		found = cmp.Or(found, value)
	}
	return found
}
