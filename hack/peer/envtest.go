package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// envtestPoll is envtest's own interval.
const envtestPoll = 100 * time.Millisecond

// runEnvtest says when Start has returned, and stops once its input ends.
func runEnvtest() error {
	environment := &envtest.Environment{}
	// Without it, an apiserver needs a default route. Nothing dials the address.
	environment.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "192.0.2.1")
	if _, err := environment.Start(); err != nil {
		return err
	}
	fmt.Println("started")
	_, _ = io.Copy(io.Discard, os.Stdin)
	return environment.Stop()
}

// awaitHealth applies the rule by which envtest calls its own apiserver started.
func awaitHealth(ctx context.Context) error {
	cluster, err := config.GetConfig()
	if err != nil {
		return err
	}
	client, err := discovery.NewDiscoveryClientForConfig(cluster)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, envtestPoll, true, func(ctx context.Context) (bool, error) {
		return client.RESTClient().Get().AbsPath("/healthz").MaxRetries(0).Do(ctx).Error() == nil, nil
	})
}

func awaitCRDs(_ context.Context, in installed) error {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, object := range in.objects {
		if object.GetKind() == "CustomResourceDefinition" {
			crds = append(crds, &apiextensionsv1.CustomResourceDefinition{})
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, crds[len(crds)-1]); err != nil {
				return err
			}
		}
	}
	return envtest.WaitForCRDs(in.cluster, crds, envtest.CRDInstallOptions{PollInterval: envtestPoll, MaxTime: time.Minute})
}
