// Package fakeaws is an AWS account on loopback, for the real SDK to talk to.
// EKS is a stateful fake whose clusters are real control planes with simulated
// nodes. The other services are moto, behind the checks that it lacks.
package fakeaws

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/phasegate/phasegate/internal/kube"
)

// The account, and its dummy credentials.
const (
	Region    = "us-west-2"
	Account   = "123456789012"
	AccessKey = "fake-access-key"
	SecretKey = "fake-secret-key"
)

var credentials = aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: SecretKey}

// Behaviour is how awkward AWS is. The zero value is asynchronous, and pages, but is otherwise kind.
type Behaviour struct {
	// Delay is how long each change of state takes.
	Delay time.Duration
	// RoleLag is how many times each use of a role is refused before EKS has heard of it.
	RoleLag int
	// ListLag is how many lists leave out a new VPC, subnet or gateway.
	ListLag int
	// UseLag is how many times each use of a VPC, subnet or gateway is told that there is no such thing.
	UseLag int
	// EndpointLag is how many connections to an ACTIVE cluster are dropped, and then how many requests get a 401.
	EndpointLag int
	// RecoveryLag is how long an add-on stays DEGRADED after its pods are ready.
	RecoveryLag time.Duration
	// HiddenUpdates is how many times each change to a cluster, its add-ons or its node groups meets an update
	// that EKS runs while it shows ACTIVE.
	HiddenUpdates int
	// StaleReads is how many times a cluster that is being deleted is still shown as ACTIVE.
	StaleReads int
	// ThrottleEvery throttles one call in so many.
	ThrottleEvery int
	// BadZone is refused by CreateCluster.
	BadZone string
	// NodesNeverJoin keeps instances from becoming nodes.
	NodesNeverJoin bool
	// JoinTimeout is how long a node group's nodes have to be ready.
	JoinTimeout time.Duration
	// BreakEndpointAt is an action, such as eks:CreateAddon, from which on every cluster answers 503.
	BreakEndpointAt string
	// GuardDuty puts an endpoint and a security group in the VPC of each cluster.
	GuardDuty bool
	// CallerInVPC makes a cluster drop connections until its security group admits the VPC on port 443.
	CallerInVPC bool
	// IdentityLag is how long a Pod Identity association takes to reach the webhook.
	IdentityLag time.Duration
	// SigningLag is how long a new node's kubelet has no serving certificate.
	SigningLag time.Duration
	// VersionLag is how long an old apiserver, or an old node, outlasts the update that replaced it.
	VersionLag time.Duration
	// UpgradeBlocked makes a readiness insight block a cluster's upgrade, and a disruption budget a node group's, unless it is forced.
	UpgradeBlocked bool
	// NATLag is how long a NAT gateway is pending.
	NATLag time.Duration
	// NATFails makes each new NAT gateway fail.
	NATFails bool
	// AutoModeLag is how long after ACTIVE an Auto Mode cluster gets its CRDs.
	AutoModeLag time.Duration
	// AgentLag is how many commands an instance refuses before its SSM agent has registered.
	AgentLag int
}

// Awkward shows every lag that a correct client lives through.
var Awkward = Behaviour{
	Delay: 300 * time.Millisecond, RoleLag: 2, ListLag: 2, UseLag: 1, EndpointLag: 2, RecoveryLag: time.Second,
	HiddenUpdates: 2, StaleReads: 2, ThrottleEvery: 17, JoinTimeout: time.Minute, GuardDuty: true, AgentLag: 2,
	IdentityLag: time.Second, SigningLag: time.Second, VersionLag: time.Second, NATLag: time.Second, AutoModeLag: time.Second,
}

// Config is an account to start.
type Config struct {
	Moto *Moto
	// Dir holds the control planes.
	Dir string
	// Programs is the folder of the Kubernetes programs. With none, clusters are only records, whose endpoints refuse connections.
	Programs string
	// APIServers is how many are behind each cluster's endpoint. Zero means one.
	APIServers int
	Behaviour  Behaviour
}

// AWS is a running account.
type AWS struct {
	URL string
	// These reach moto directly, past all checks and faults, to set a scene or to inspect it.
	EC2         *ec2.Client
	IAM         *iam.Client
	AutoScaling *autoscaling.Client
	ELB         *elb.Client
	ELBv2       *elbv2.Client

	config Config
	server *http.Server
	routes *http.ServeMux
	life   context.Context //nolint:containedctx // it is the account's own lifetime
	end    context.CancelFunc
	work   sync.WaitGroup
	// current is the behaviour, for the clusters' own servers, which are called while mu is held.
	current atomic.Pointer[Behaviour]

	// mu makes each call and each change of state one step, and guards all below.
	mu        sync.Mutex
	behaviour Behaviour
	intercept func(Call) Fault
	calls     []Call
	counts    map[string]int
	unlisted  map[string]int
	clusters  map[string]*cluster
	// joined is how each Auto Scaling group's instances join a cluster.
	joined map[string]joining
	// userData is that of launch templates' later versions, by the ids of the template and the image.
	userData map[string]string
	nats     map[string]*natGateway
	// routed has the subnets with a route table of their own.
	routed map[string]bool
	// uploads are the S3 URLs to which nodes have sent their logs.
	uploads  []string
	failures []error
}

// Start serves the account on a loopback port.
func Start(config Config) (*AWS, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	direct := sdkConfig(config.Moto.URL)
	a := &AWS{
		URL: "http://" + listener.Addr().String(), config: config, behaviour: config.Behaviour,
		EC2: ec2.NewFromConfig(direct), IAM: iam.NewFromConfig(direct), AutoScaling: autoscaling.NewFromConfig(direct),
		ELB: elb.NewFromConfig(direct), ELBv2: elbv2.NewFromConfig(direct),
		counts: map[string]int{}, unlisted: map[string]int{}, clusters: map[string]*cluster{}, joined: map[string]joining{},
		nats: map[string]*natGateway{}, routed: map[string]bool{}, userData: map[string]string{},
	}
	a.life, a.end = context.WithCancel(context.Background())
	a.current.Store(&config.Behaviour)
	a.routes = a.eksRoutes()
	a.server = newServer(http.HandlerFunc(a.serve))
	go a.server.Serve(listener) //nolint:errcheck // it ends with Close
	return a, nil
}

func newServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
}

func sdkConfig(url string) aws.Config {
	return aws.Config{
		Region: Region, BaseEndpoint: &url, RetryMaxAttempts: 1,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return credentials, nil }),
	}
}

// SDKConfig reaches the account as any client does, and never retries.
func (a *AWS) SDKConfig() aws.Config { return sdkConfig(a.URL) }

// Env points any AWS SDK here, and away from the user's own credentials and the metadata service.
func (a *AWS) Env() []string {
	variables := []string{
		"AWS_ENDPOINT_URL=" + a.URL, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false", "AWS_REGION=" + Region, "AWS_DEFAULT_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_DEFAULT_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_USE_FIPS_ENDPOINT=false", "AWS_USE_DUALSTACK_ENDPOINT=false",
	}
	// A service's own endpoint would win over the general one.
	for _, service := range []string{
		"EKS", "EC2", "IAM", "STS", "S3", "SSM", "CLOUDWATCH_LOGS", "AUTO_SCALING", "ELASTIC_LOAD_BALANCING", "ELASTIC_LOAD_BALANCING_V2",
	} {
		variables = append(variables, fmt.Sprintf("AWS_ENDPOINT_URL_%s=%s", service, a.URL))
	}
	return variables
}

// Behave changes the behaviour from now on.
func (a *AWS) Behave(behaviour Behaviour) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.behaviour = behaviour
	a.current.Store(&behaviour)
}

// Close stops the clusters, and returns the fake's own failures, if it had any.
func (a *AWS) Close() []error {
	a.server.Close()
	a.mu.Lock()
	a.end()
	a.mu.Unlock()
	a.work.Wait()
	for _, c := range a.clusters {
		c.plane.close()
	}
	return a.failures
}

// later makes a change of state after the delay, and again until it is done. The caller holds mu, and so will change.
func (a *AWS) later(change func(context.Context) (done bool, err error)) {
	if a.life.Err() != nil {
		return
	}
	pause := a.behaviour.Delay
	a.work.Go(func() {
		for done := false; !done && kube.Pause(a.life, pause); pause = 100 * time.Millisecond {
			a.mu.Lock()
			var err error
			done, err = change(a.life)
			if err != nil && a.life.Err() == nil {
				done = true
				a.failures = append(a.failures, err)
			}
			a.mu.Unlock()
		}
	})
}

// firstFew is true for the first so many times that it is asked about a key.
func (a *AWS) firstFew(key string, times int) bool {
	a.counts[key]++
	return a.counts[key] <= times
}
