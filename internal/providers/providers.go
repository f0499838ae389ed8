// Package providers gives each provider its flags.
package providers

import "github.com/phasegate/phasegate/internal/job"

// All are the values of --provider. The first is the default.
var All = job.ProviderKinds{
	{Name: "local", Define: defineLocal},
}
