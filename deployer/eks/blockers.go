package eks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/net/http/httpguts"
)

// Blockers returns what would fail the first phase, as far as the options alone tell. It does not call AWS.
// New accepts these faults, so that a stored run which has one can still be taken down.
func (p *Provider) Blockers() error {
	o := p.options
	return errors.Join(p.checkAMIType(cmp.Or(o.UpgradeTo, o.KubernetesVersion)), p.checkBucket(), o.checkHeaders())
}

func (p *Provider) checkBucket() error {
	if bucket := p.options.LogBucket; bucket != "" && !p.isStatic() && !bucketForm.MatchString(bucket) {
		return fmt.Errorf("--log-bucket takes BUCKET or BUCKET/PREFIX, not %q", bucket)
	}
	return nil
}

// checkHeaders quotes nothing, since a header that was written wrongly may have its secret in either part.
func (o *Options) checkHeaders() error {
	isInvalid := func(value string) bool { return !httpguts.ValidHeaderFieldValue(value) }
	for name, values := range o.CreateClusterHeader {
		if !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(values, isInvalid) {
			return errors.New("--up-cluster-header has a name or a value that HTTP does not allow, such as a name with a space")
		}
	}
	return nil
}
