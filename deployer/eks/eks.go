// Package eks brings an Amazon EKS cluster up in split phases, and takes it
// down by its tags. Credentials come from the AWS SDK's usual chain, and are
// first read when a phase runs.
package eks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// Provider is a phase.Provider.
type Provider struct {
	options Options
	addons  []addon
	// name is the cluster's.
	name    string
	journal *journal
	tokens  tokenFile
	// settle is how long AWS may take to list what it has created.
	settle time.Duration
	// patience, if set, limits each step of a teardown.
	patience time.Duration
	// predatesIdentities is set for a run that a release without Pod Identity began. It keeps the phases that it began with.
	predatesIdentities bool

	mu      sync.Mutex
	account *eksaccount.Account
}

var (
	_ phase.Provider   = (*Provider)(nil)
	_ phase.Attacher   = (*Provider)(nil)
	_ phase.Creator    = (*Provider)(nil)
	_ phase.Upgrader   = (*Provider)(nil)
	_ phase.DirChecker = (*Provider)(nil)
)

// New checks the options and refuses a later release's run directory. It neither calls AWS nor writes a file.
func New(options Options) (*Provider, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	addons, err := parseAddons(options.Addons)
	if err != nil {
		return nil, err
	}
	options.Dir, err = filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	options.InstanceTypes = withoutRepeats(options.InstanceTypes) // an Auto Scaling group refuses them
	options.KubernetesVersion = minorOf(options.KubernetesVersion)
	options.UpgradeTo = minorOf(options.UpgradeTo)
	if options.UpgradeTo != "" {
		options.KubernetesVersion = minorBefore(options.UpgradeTo)
	}
	if options.UpgradeTo != "" && !options.AutoMode {
		addons = withDefaults(addons, bootstrapped...) // EKS never upgrades the copies that it installs unasked
	}
	if options.StaticClusterName == "" {
		options.Nodes = cmp.Or(options.Nodes, defaultNodes)
	}
	j := &journal{path: filepath.Join(options.Dir, "eks.json"), run: options.Run}
	if err := j.checkFormat(); err != nil {
		return nil, err
	}
	began := j.read()
	return &Provider{
		predatesIdentities: began.Version != "" && began.Identities == nil,
		options:            options, addons: addons, name: cmp.Or(options.StaticClusterName, eksaccount.Name(options.Run)),
		journal: j, tokens: tokenFile{path: filepath.Join(options.Dir, "eks-token"), every: tokenRenewal}, settle: 20 * time.Second,
	}, nil
}

func (p *Provider) isStatic() bool { return p.options.StaticClusterName != "" }

// step is an action once there is an account to act on.
type step func(context.Context, *session) error

// session is one action's view of the provider.
type session struct {
	*Provider
	*eksaccount.Account
	events report.Sink
}

// action is for the phases after the first. Without what that one resolved, they would make what no teardown could find.
func (p *Provider) action(do step) func(context.Context, report.Sink) error {
	return p.connected(func(ctx context.Context, s *session) error {
		if !s.journal.read().isFor(s.Account) {
			return fmt.Errorf("%s has nothing for %s of account %s, so phase %s must run again",
				s.journal.path, s.Region, s.Caller.AccountID, resolvePhase)
		}
		return do(ctx, s)
	})
}

func (p *Provider) connected(do step) func(context.Context, report.Sink) error {
	return func(ctx context.Context, events report.Sink) error {
		account, err := p.connect(ctx)
		if err != nil {
			return err
		}
		return do(ctx, &session{p, account, events})
	}
}

// connect refuses any account or region but the one that the run began in, where all would seem to be gone.
func (p *Provider) connect(ctx context.Context) (*eksaccount.Account, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.account != nil {
		return p.account, nil
	}
	began := p.journal.read()
	account, err := eksaccount.Connect(ctx, p.options.Lease, cmp.Or(p.options.Region, began.Region), p.options.EndpointURL)
	if err != nil {
		return nil, err
	}
	if len(began.Created) > 0 && !began.isFor(account) {
		return nil, fmt.Errorf("run %s is in %s of account %s, but the credentials and region are for %s of account %s",
			p.options.Run, began.Region, began.Account, account.Region, account.Caller.AccountID)
	}
	p.account = account
	return account, nil
}

// Down removes all that carries the run's tags, and what its cluster made. It needs no run directory.
func (p *Provider) Down(ctx context.Context, events report.Sink) error {
	p.tokens.stop()
	if p.isStatic() {
		events.Notef("cluster %s is static, and stays", p.name)
		return p.forget()
	}
	record := p.journal.read()
	account, err := p.connect(ctx)
	if err != nil && record.Run != "" && len(record.Created) == 0 {
		return p.forget() // it never got as far as creating anything
	} else if err != nil {
		return fmt.Errorf("nothing was deleted: %w", err)
	}
	teardown := eksaccount.Teardown{Run: p.options.Run, Patience: p.patience}
	for _, made := range record.Created {
		teardown.Expected = append(teardown.Expected, eksaccount.Expected{Kind: made.Kind, Until: made.At.Add(p.settle)})
	}
	if err := teardown.Delete(ctx, account, events); err != nil {
		return err
	}
	return p.forget()
}

// CheckDir implements phase.DirChecker.
func (p *Provider) CheckDir() error {
	if p.journal.exists() {
		return nil
	}
	return files.Vacant(p.kubeconfigPath(), p.tokens.path, p.journal.path)
}

func (p *Provider) forget() error {
	if !p.journal.exists() {
		return nil
	}
	return errors.Join(files.Remove(p.kubeconfigPath()), files.Remove(p.tokens.path), p.journal.remove())
}
