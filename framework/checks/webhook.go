package checks

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/probe"
)

const webhookExpected = "a dry run through every apiserver to reach it"

// Webhook holds when every webhook in the mutating or validating configuration
// of that name answers a dry run through every replica, whatever its failurePolicy.
func Webhook(configuration string) gate.Check {
	return defaults().webhooksNamed(probe.Resources, "webhook", configuration)
}

// webhooksNamed takes CONFIGURATION or CONFIGURATION/WEBHOOK.
func (s *scope) webhooksNamed(resources []kube.Resource, word, name string) gate.Check {
	configuration, only, _ := strings.Cut(name, "/")
	check := newCheck(word+" "+name, webhookExpected, func(ctx context.Context, view *kube.View) (gate.Observation, error) {
		probe.Preload(view)
		var hooks []probe.Hook
		exists := false
		for _, resource := range resources {
			found, err := kube.Get[probe.Configuration](ctx, view, resource.All(), configuration)
			if apierrors.IsNotFound(err) {
				continue
			} else if err != nil {
				return none, err
			}
			hooks = append(hooks, probe.HooksOf(resource, found)...)
			exists = true
		}
		hooks = slices.DeleteFunc(hooks, func(hook probe.Hook) bool { return only != "" && hook.GetName() != only })
		switch {
		case !exists:
			return gate.NotYet("no webhook configuration named %s exists", configuration), nil
		case len(hooks) == 0:
			return gate.NotYet("configuration %s has no such webhook", configuration), nil
		}
		return gate.Members(s.hookChecks(hooks)...), nil
	})
	return s.narrowed(check)
}

// configurationCheck is for a configuration in a manifest, which may be empty on purpose.
func (s *scope) configurationCheck(resource kube.Resource, name string) gate.Check {
	check := objectCheck(resource, "", name, webhookExpected, func(ctx context.Context, view *kube.View) (gate.Observation, error) {
		probe.Preload(view)
		configuration, err := fetch[probe.Configuration](ctx, view, resource.All(), name)
		if err != nil {
			return none, err
		}
		if len(configuration.Webhooks) == 0 {
			gap := "it has no webhooks; to wait for some, add the target webhook/" + name
			return gate.Proven("exists").Weakened(gate.Partial, gap), nil
		}
		return gate.Members(s.hookChecks(probe.HooksOf(resource, configuration))...), nil
	})
	return s.narrowed(check)
}

func (s *scope) hookChecks(hooks []probe.Hook) []gate.Check {
	var members []gate.Check
	for _, hook := range hooks {
		if !s.ignoresHook(hook) {
			members = append(members, s.hookCheck(hook))
		}
	}
	return members
}

// hookCheck uses only the hook's identity, and reads its definition anew each time.
func (s *scope) hookCheck(identity probe.Hook) gate.Check {
	check := newCheck(identity.ID(), webhookExpected, func(ctx context.Context, view *kube.View) (gate.Observation, error) {
		return s.lookAtHook(ctx, view, identity)
	})
	check.Subject = subjectOf(identity.Resource, "", identity.GetConfigurationName())
	return invariant(check)
}

func (s *scope) lookAtHook(ctx context.Context, view *kube.View, identity probe.Hook) (gate.Observation, error) {
	sender := probe.NewSender(view)
	defer sender.Close()
	configuration, err := fetch[probe.Configuration](ctx, view, identity.Resource.All(), identity.GetConfigurationName())
	if err != nil {
		return none, err
	}
	for _, hook := range probe.HooksOf(identity.Resource, configuration) {
		if hook.GetName() == identity.GetName() {
			return s.proveHook(ctx, view, sender, hook)
		}
	}
	return gate.NotYet("its configuration no longer has it"), nil
}

func (s *scope) proveHook(ctx context.Context, view *kube.View, sender *probe.Sender, hook probe.Hook) (gate.Observation, error) {
	behind, err := hookBackends(ctx, view, hook)
	if err != nil {
		return none, err
	}
	prover, err := s.newHookProver(ctx, view, sender, hook, behind)
	if err != nil {
		return none, err
	}
	if seen, still := prover.stillBlamed(ctx); still {
		return seen, nil
	}
	observation, err := onEachReplica(ctx, view, "answered a dry run", func(replica *kube.Replica) (proof, error) {
		return prover.prove(ctx, replica)
	})
	request, genuine := prover.sample()
	review, reviewErr := prover.matcher.AdmissionReview(hook, request)
	if reviewErr != nil {
		return none, reviewErr
	}
	prover.behind.call.Review = review
	prover.behind.call.AnyAnswer = !genuine
	if isNotReady(err) {
		return prover.explain(ctx, err), nil
	} else if err != nil {
		return none, err
	}
	observation, err = prover.behind.complete(ctx, view, observation, observation.Proof == gate.Full)
	if isNotReady(err) {
		return prover.blame(err, err.Error()), nil
	}
	return observation, err
}

func hookBackends(ctx context.Context, view *kube.View, hook probe.Hook) (backends, error) {
	client := hook.GetClientConfig()
	if client.Service == nil {
		return backends{}, nil
	}
	call := probe.Call{
		Namespace: client.Service.Namespace, Service: client.Service.Name, Path: ptr.Deref(client.Service.Path, ""),
		CABundle: client.CABundle, Timeout: 10 * time.Second,
	}
	if seconds := hook.GetTimeoutSeconds(); seconds != nil {
		// The way through the apiserver's proxy and back is ours to pay for.
		call.Timeout = time.Duration(*seconds+2) * time.Second
	}
	return findBackends(ctx, view, hook.Configuration, call, client.Service.Port)
}

// webhooksBehind finds the webhooks that point at a manifest's Services, whoever registered them.
// mayRegister says that the manifest has none of its own, but gives its programs the right to create some.
func (s *scope) webhooksBehind(services []string, mayRegister bool) gate.Check {
	title := "webhooks registered at run time"
	check := newCheck(title, webhookExpected, func(ctx context.Context, view *kube.View) (gate.Observation, error) {
		hooks, err := probe.AllHooks(ctx, view)
		// Nothing suggests that there are any, and a user with one namespace may not look.
		if kube.LacksRight(err) && !mayRegister {
			return gate.Members(), nil
		}
		if gap, err := gapOf("none were looked for", err); err != nil || gap != "" {
			return gate.Proven("unknown").Weakened(gate.Partial, gap), err
		}
		hooks = slices.DeleteFunc(hooks, func(hook probe.Hook) bool {
			service := hook.GetClientConfig().Service
			return service == nil || !slices.Contains(services, path.Join(service.Namespace, service.Name))
		})
		if len(hooks) == 0 && mayRegister {
			const why = "the manifest grants the right to register webhooks; to wait for one, add the target webhook/CONFIGURATION"
			return gate.Proven("none so far").Weakened(gate.Partial, why), nil
		}
		return gate.Members(s.hookChecks(hooks)...), nil
	})
	return s.narrowed(check, strings.Join(services, ","), strconv.FormatBool(mayRegister))
}
