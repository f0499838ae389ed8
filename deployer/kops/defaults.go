package kops

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/cloud/kopsowner"
)

const defaultNodes = 4

// choices are what goes into a cluster's spec besides the options. A dry run has stand-ins for some.
type choices struct {
	name, store string
	mark        kopsowner.Mark
	zones       []string
	publicKey   string
	adminAccess string
	// release and discoveryStore may be empty.
	release, discoveryStore string
}

// createCommand has our defaults only for what the user's arguments, which come last, leave out.
func (o Options) createCommand(chosen choices) []string {
	labels, given := o.givenArgs().take("cloud-labels")
	args := []string{
		"create", "cluster", "--name=" + chosen.name, "--cloud=" + o.CloudProvider, "--ssh-public-key=" + chosen.publicKey,
		"--cloud-labels=" + strings.Join(slices.Concat(o.jobLabels(), labels, chosen.mark.Pairs()), ","),
		"--set=cluster.spec.nodePortAccess=0.0.0.0/0",
	}
	add := func(flag, value string, alternatives ...string) {
		if value != "" && !given.has(append(alternatives, flag)...) {
			args = append(args, "--"+flag+"="+value)
		}
	}
	add("kubernetes-version", chosen.release)
	add("admin-access", chosen.adminAccess)
	add("zones", strings.Join(chosen.zones, ","))
	add("node-count", strconv.Itoa(cmp.Or(o.Nodes, defaultNodes)))
	add("control-plane-count", strconv.Itoa(max(o.ControlPlaneCount, 1)), "control-plane-zones", "master-count", "master-zones")
	add("project", o.project())
	add("kubernetes-feature-gates", o.FeatureGates)
	add("discovery-store", chosen.discoveryStore)
	if !o.Kubetest2Defaults {
		return append(args, given...)
	}
	machines := o.jobMachines()
	add("control-plane-size", machines.controlPlane)
	add("node-size", machines.node)
	add("control-plane-volume-size", "48")
	if o.CloudProvider == gce {
		add("node-volume-size", "100")
		add("networking", "kubenet")
	} else {
		add("node-volume-size", "48")
	}
	// The RuntimeClass tests need this handler. containerd reads only the plugin name of its own config version.
	for _, plugin := range []string{"io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"} {
		args = append(args,
			`--set=spec.containerd.configAdditions=plugins."`+plugin+`".containerd.runtimes.test-handler.runtime_type=io.containerd.runc.v2`)
	}
	return append(args, given...)
}

// givenArgs are CreateArgs as kubetest2-kops would pass them on.
func (o Options) givenArgs() createArgs {
	given := createArgs(o.CreateArgs)
	if !o.Kubetest2Defaults {
		return given
	}
	// To kops these are two flags for one value, so a default under the new name would compete with them.
	given = given.renamed("master-size", "control-plane-size").renamed("master-volume-size", "control-plane-volume-size")
	// A kops from a checkout is tested with that checkout's channels.
	channel := cmp.Or(given.value("channel"), "alpha")
	if root := o.checkoutOfKops(); root != "" && channel != "none" && !strings.Contains(channel, "://") {
		_, given = given.take("channel")
		given = append(given, "--channel=file://"+root+"/channels/"+channel)
	}
	return given
}

// machineTypes are empty where kops chooses.
type machineTypes struct{ controlPlane, node string }

// jobMachines are those of kubetest2-kops, which takes any mention of arm64 for an image of that kind.
func (o Options) jobMachines() machineTypes {
	arm := strings.Contains(strings.Join(o.CreateArgs, " "), "arm64")
	both := func(name string) machineTypes { return machineTypes{name, name} }
	switch {
	case o.CloudProvider == aws && arm:
		return both("c6g.large")
	case o.CloudProvider == aws:
		return machineTypes{controlPlane: "c5.large"}
	case o.CloudProvider == gce && arm:
		return both("n4a-standard-2")
	case o.CloudProvider == gce:
		return both("e2-standard-2")
	case o.CloudProvider == azure:
		return both("Standard_D4ls_v6")
	case o.CloudProvider == digitalOcean:
		return both("c2-16vcpu-32gb")
	}
	return machineTypes{}
}

var notInGCELabel = regexp.MustCompile(`[^a-z0-9_-]`)

// jobLabels are those by which Kubernetes' CI tells whose a resource is. Each cloud allows other characters.
func (o Options) jobLabels() []string {
	if !o.Kubetest2Defaults {
		return nil
	}
	labels := []string{"group=sig-cluster-lifecycle", "subproject=kops"}
	if o.CloudProvider == azure {
		labels = append(labels, "creationTimestamp="+time.Now().Format(time.RFC3339)) // for the account's sweeper
	}
	switch job := o.getenv("JOB_NAME"); {
	case job == "":
	case o.CloudProvider == aws:
		labels = append(labels, "prow.k8s.io/job="+job)
	case o.CloudProvider == azure:
		labels = append(labels, "prow.k8s.io_job="+job)
	case o.CloudProvider == gce:
		const longest = 63
		job = notInGCELabel.ReplaceAllString(strings.ToLower(job), "-")
		labels = append(labels, "prow_k8s_io_job="+job[:min(len(job), longest)])
	}
	return labels
}

// project is empty on other clouds than GCE, and where none is known. kops would then use gcloud's default, which Boskos does not sweep.
func (o Options) project() string {
	if o.CloudProvider != gce {
		return ""
	}
	return cmp.Or(createArgs(o.CreateArgs).value("project"), o.GCPProject, o.getenv(boskos.NameVariable))
}

// LeaseType asks Boskos for a project when kubetest2-kops would.
func (p *Provider) LeaseType() (resourceType, advice string) {
	if o := p.options; !o.Kubetest2Defaults || o.CloudProvider != gce || o.project() != "" || o.BuildOnly {
		return "", ""
	}
	return "gce-project", "a job on gce leases its project from Boskos; to use one of your own, give --gcp-project"
}

// jobDomain is the hosted zone of Kubernetes' CI.
const jobDomain = "tests-kops-aws.k8s.io"

const localDomain = "k8s.local"

// name has the run in it, because kops knows a cluster's cloud resources by name alone: two runs of one job would delete each other's.
func (o Options) name() string {
	if o.ClusterName != "" {
		return o.ClusterName
	}
	prefix := "e2e"
	if pull := o.getenv("PULL_NUMBER"); pull != "" {
		prefix = "pr" + pull
	}
	const longest = 24 // IAM role names add to the cluster's, and have 64 characters
	return kopsowner.Slug(prefix+"-"+o.getenv("JOB_NAME"), longest) + "-" + kopsowner.ShortID(o.Run) + "." + o.domain()
}

func (o Options) domain() string {
	given := createArgs(o.CreateArgs)
	dns := given.value("dns")
	// A template has public DNS unless it says otherwise.
	needsZone := dns == "public" || dns == "private" || given.has("dns-zone") || o.TemplatePath != ""
	switch {
	case dns == "none":
		return localDomain
	case o.CloudProvider == aws && needsZone && o.Kubetest2Defaults:
		return cmp.Or(o.getenv("KOPS_DNS_DOMAIN"), jobDomain)
	case o.CloudProvider == aws || dns == "public":
		return cmp.Or(o.getenv("KOPS_DNS_DOMAIN"), localDomain)
	}
	return localDomain
}
