// Package fakekops is a kops program, and the bits of AWS, GCP and Prow around it, for tests. Its
// clusters are real local control planes. It follows kops's source: streams, exit
// codes, JSON shapes and the order in which a cluster comes up. It was not compared with a running kops.
package fakekops

import (
	_ "embed"
	"errors"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/testing/fakeboskos"
	"github.com/phasegate/phasegate/internal/testing/fakebuild"
	"github.com/phasegate/phasegate/internal/testing/fakegcloud"
	"github.com/phasegate/phasegate/internal/testing/fakeprogram"
)

// Fault is something wrong with the cloud or with kops.
type Fault string

// The faults that make a command fail.
const (
	// SpecCutShort fails create once it has stored the cluster but not its groups.
	SpecCutShort Fault = "spec-cut-short"
	// VPCQuota fails the first update when it has made some resources.
	VPCQuota Fault = "vpc-quota"
	// InstanceQuota fails an update that would make workers.
	InstanceQuota Fault = "instance-quota"
	// DeleteTimesOut fails a deletion when the workers have gone.
	DeleteTimesOut Fault = "delete-times-out"
	// LateBalancer has a controller make a load balancer just after the first deletion has listed what to delete.
	LateBalancer Fault = "late-balancer"
	// BucketLags hides a new S3 bucket from the first calls, and refuses its first policy.
	BucketLags Fault = "bucket-lags"
	// FewRights denies all of EC2, and all of S3 but for what kops itself does.
	FewRights Fault = "few-rights"
	// NoPublicBuckets is an AWS account that blocks every public policy.
	NoPublicBuckets Fault = "no-public-buckets"
	// OneWorkerLost keeps the first machine of each worker group from joining.
	OneWorkerLost Fault = "one-worker-lost"
	// SlowMachine holds a dump of the machines' logs before it has printed anything.
	SlowMachine Fault = "slow-machine"
	// SilentValidate makes validate print nothing and exit 0.
	SilentValidate Fault = "silent-validate"
	// RollSkipsWorkers makes a rolling update replace no worker.
	RollSkipsWorkers Fault = "roll-skips-workers"
	// CrashLoop gives every other validation a critical pod that is not ready.
	CrashLoop Fault = "crash-loop"
	// SizesAbsent leaves minSize out of the stored instance groups.
	SizesAbsent Fault = "sizes-absent"
	// UpdateRestartsAPI takes the apiserver down for a time after an update of its version.
	UpdateRestartsAPI Fault = "update-restarts-api"
)

// The faults that hold a cluster at a stage of its start, in their order.
const (
	NoAddress      Fault = "no-address"
	PlaceholderDNS Fault = "placeholder-dns"
	NoBoot         Fault = "no-boot"
	NoJoin         Fault = "no-join"
	NotReady       Fault = "not-ready"
)

// DefaultVersion is what kops says of itself until SetVersion.
const DefaultVersion = "1.34.1"

// Cloud is the program and all that is behind it.
type Cloud struct {
	fakeprogram.Faults[Fault]
	Boskos   fakeboskos.Server
	Storage  fakegcloud.Storage
	program  *fakeprogram.Server
	gcloud   *fakeprogram.Server
	gopath   string
	web      *httptest.Server
	programs string
	s3       s3

	mu       sync.Mutex
	version  string
	clock    time.Time
	clusters map[location]*cluster
}

type location struct{ store, name string }

//go:embed tester.sh
var tester []byte

// Start needs the relay program and the folder of the Kubernetes programs.
func Start(relay, programs string) (_ *Cloud, err error) {
	c := &Cloud{
		programs: programs,
		version:  DefaultVersion,
		clock:    time.Now().UTC().Truncate(time.Second),
		clusters: map[location]*cluster{},
		s3:       s3{buckets: map[string]*bucket{}},
	}
	c.program, err = fakeprogram.Serve("kops", relay, c.answer)
	if err != nil {
		return nil, err
	}
	c.gcloud, err = fakeprogram.Serve("gcloud", relay, c.Storage.Answer)
	if err != nil {
		c.program.Stop()
		return nil, errors.Join(err, os.RemoveAll(c.program.Dir))
	}
	c.web = httptest.NewServer(c.routes())
	c.gopath, err = fakebuild.Install(c.program.Dir)
	if err = errors.Join(err, files.Write(filepath.Join(c.gcloud.Dir, "kubetest2-tester-kops"), tester, files.Program)); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close stops every cluster.
func (c *Cloud) Close() (err error) {
	c.program.Stop()
	c.gcloud.Stop()
	c.web.Close()
	for _, cluster := range c.all() {
		err = errors.Join(err, cluster.destroy())
	}
	return errors.Join(err, os.RemoveAll(c.program.Dir), os.RemoveAll(c.gcloud.Dir))
}

// Program is the path of kops.
func (c *Cloud) Program() string { return filepath.Join(c.program.Dir, "kops") }

// URL serves S3, a marker of kops at /markers/kops.txt and /markers/VERSION/kops.txt, and one of Kubernetes at /markers/VERSION/stable.txt.
func (c *Cloud) URL() string { return c.web.URL }

// Environ puts kops, gcloud, make and kubetest2-tester-kops at the head of the PATH in env, and keeps every request on this machine.
func (c *Cloud) Environ(env []string) []string {
	return []string{
		c.program.PathVariable([]string{c.gcloud.PathVariable(env)}), "GOPATH=" + c.gopath, "FAKE_KOPS_URL=" + c.URL(),
		"BOSKOS_HOST=" + c.web.Listener.Addr().String() + "/boskos", "PHASEGATE_GCS_URL=" + c.URL() + "/gcs",
		"PHASEGATE_KOPS_RELEASES_URL=" + c.URL() + "/releases", "AWS_ENDPOINT_URL_EC2=" + c.URL(),
		"KOPS_STATE_STORE=", "KOPS_DNS_DOMAIN=", "PHASEGATE_PUBLIC_ADDRESS_URL=" + c.URL() + "/markers/address",
		"PHASEGATE_KOPS_VALIDATION_INTERVAL=1ms",
		"AWS_ENDPOINT_URL=" + c.URL(), "AWS_ENDPOINT_URL_S3=" + c.URL(), "AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=us-east-2",
		"AWS_ACCESS_KEY_ID=fake", "AWS_SECRET_ACCESS_KEY=fake", "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		// A kubeconfig with no address names a host, which must not be looked up.
		"HTTPS_PROXY=" + c.URL(), "NO_PROXY=", "no_proxy=",
	}
}

// SetVersion changes the version of kops, and so its flags.
func (c *Cloud) SetVersion(version string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version = version
}

// Calls are the command lines so far, each with its words joined by spaces.
func (c *Cloud) Calls() []string { return c.program.Calls() }

func (c *Cloud) all() map[location]*cluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.clusters)
}

// Resources lists all that exists, one a line, as "lease NAME of OWNER", "bucket NAME", "spec NAME", "iam NAME", "vpc NAME" and "machine NAME".
func (c *Cloud) Resources() string {
	lines := slices.Concat(c.s3.describe(), c.Storage.Buckets(), c.Boskos.Leases())
	for _, cluster := range c.all() {
		lines = append(lines, cluster.describe()...)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// StopAPIServers kills every cluster's apiserver, as kops fake stop-apiserver does.
func (c *Cloud) StopAPIServers() {
	for _, cluster := range c.all() {
		if backing := cluster.snapshot().backing; backing != nil {
			backing.StopAPIServer(0)
		}
	}
}
