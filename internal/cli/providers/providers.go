// Package providers gives each provider its flags.
package providers

import (
	"context"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/cloud/janitor"
	"github.com/phasegate/phasegate/internal/cloud/kindbuild"
	"github.com/phasegate/phasegate/internal/job"
)

// All are the values of --provider. The first is the default.
var All = job.ProviderKinds{
	{Name: "local", Define: defineLocal},
	{Name: "kind", Define: defineKind},
	{Name: "eks", Define: defineEKS},
	{Name: "kops", Define: defineKops},
	{Name: "existing", Define: defineExisting},
}

// Janitors are the providers whose clusters can outlive the machine that made them.
var Janitors = job.Kinds[janitor.Finder]{
	{Name: "eks", Define: defineEKSJanitor},
	{Name: "kops", Define: defineKopsJanitor},
}

// HiddenCommands are first arguments that each of our programs answers on a provider's behalf.
var HiddenCommands = map[string]func(ctx context.Context, args []string) error{
	eksaccount.TokenCommand: printEKSToken,
	kindbuild.Command:       kindbuild.Serve,
}
