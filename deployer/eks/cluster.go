package eks

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// createCluster ends at ACTIVE, which comes before the endpoint works. The gate waits for that.
func createCluster(ctx context.Context, s *session) error {
	if s.options.ClusterLogging {
		if err := s.createLogGroup(ctx); err != nil {
			return err
		}
	}
	if !s.isStatic() {
		if _, err := s.ensure(ctx, wanted{kind: eksaccount.Cluster, name: s.name, find: s.findCluster, create: s.requestCluster}); err != nil {
			return explainZones(err)
		}
	}
	var cluster *types.Cluster
	if err := eksaccount.Await(ctx, s.events, keyOf(eksaccount.Cluster, s.name), func() (_ string, err error) {
		cluster, err = s.Cluster(ctx, s.name)
		switch {
		case cluster == nil:
			return "EKS does not list it", err
		case cluster.Status == types.ClusterStatusFailed, cluster.Status == types.ClusterStatusDeleting:
			return "", fmt.Errorf("it is %s", eksaccount.ClusterState(cluster))
		case cluster.Status == types.ClusterStatusActive, cluster.Status == types.ClusterStatusUpdating:
			return "", nil
		}
		return eksaccount.ClusterState(cluster), nil
	}); err != nil {
		return err
	}
	if len(s.options.SubnetIDs) > 0 && cluster.ResourcesVpcConfig != nil {
		if err := s.admitVPC(ctx, cluster.ResourcesVpcConfig); err != nil {
			return err
		}
	}
	return s.writeKubeconfig(ctx, s.Account, cluster)
}

func (s *session) findCluster(ctx context.Context) (string, error) {
	cluster, err := s.Cluster(ctx, s.name)
	if cluster == nil {
		return "", err
	}
	return s.claim(cluster.Name, cluster.Tags)
}

func (s *session) requestCluster(ctx context.Context) (string, error) {
	r := s.journal.read()
	input := &awseks.CreateClusterInput{
		Name: &s.name, Version: &r.Version, RoleArn: &r.ClusterRole, Tags: r.Tags,
		// The private endpoint is for nodes in existing subnets with no way out.
		ResourcesVpcConfig: &types.VpcConfigRequest{
			SubnetIds:             r.Subnets,
			EndpointPublicAccess:  aws.Bool(true),
			EndpointPrivateAccess: aws.Bool(true),
		},
		// The default mode refuses access entries.
		AccessConfig: &types.CreateAccessConfigRequest{
			AuthenticationMode:                      types.AuthenticationModeApiAndConfigMap,
			BootstrapClusterCreatorAdminPermissions: aws.Bool(true),
		},
		KubernetesNetworkConfig: &types.KubernetesNetworkConfigRequest{IpFamily: types.IpFamily(s.options.IPFamily)},
	}
	if s.options.AutoMode {
		enableAutoMode(input, r.NodeRole)
	}
	if s.options.ClusterLogging {
		input.Logging = everyLog
	}
	return s.name, eksaccount.ErrorOf(s.EKS.CreateCluster(ctx, input, func(options *awseks.Options) {
		for name, values := range s.options.CreateClusterHeader {
			for _, value := range values {
				options.APIOptions = append(options.APIOptions, smithyhttp.AddHeaderValue(name, value))
			}
		}
	}))
}

func explainZones(err error) error {
	if refused, ok := errors.AsType[*types.UnsupportedAvailabilityZoneException](err); ok {
		return fmt.Errorf("%w; give --subnet-ids in two of %v", err, refused.ValidZones)
	}
	return err
}
