package eks

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
)

var allowsSessionTags = regexp.MustCompile(`(?i)"(sts:TagSession|[\w:]*\*)"`)

// checkExistingRoles finds now what EKS would only once it is billing. It looks for names in a trust policy, and does not evaluate it.
func (s *session) checkExistingRoles(ctx context.Context) error {
	o := s.options
	clusterService := "eks.amazonaws.com"
	if o.EndpointURL != "" {
		clusterService = "" // another endpoint may act as another service
	}
	for _, given := range []struct {
		arn, service string
		tagsSessions bool
	}{
		{o.ClusterRoleARN, clusterService, o.AutoMode},
		{o.NodeRoleARN, "ec2.amazonaws.com", false},
		{o.AddonRoleARN, podsService, true},
	} {
		if given.arn == "" {
			continue
		}
		trust, err := s.trustPolicyOf(ctx, given.arn)
		switch {
		case err != nil:
			return err
		case !strings.Contains(trust, `"`+given.service): // in China, a service's name may end in .cn
			return fmt.Errorf("role %s does not trust %s, which has to assume it", given.arn, given.service)
		case given.tagsSessions && !allowsSessionTags.MatchString(trust):
			return fmt.Errorf("the trust policy of role %s does not allow sts:TagSession, which Auto Mode and Pod Identity need", given.arn)
		}
	}
	return nil
}

func (s *session) trustPolicyOf(ctx context.Context, arn string) (string, error) {
	found, err := s.Role(ctx, path.Base(arn))
	if err != nil {
		return "", err
	} else if found == nil || aws.ToString(found.Arn) != arn {
		return "", fmt.Errorf("account %s has no role %s", s.Caller.AccountID, arn)
	}
	return url.PathUnescape(aws.ToString(found.AssumeRolePolicyDocument))
}
