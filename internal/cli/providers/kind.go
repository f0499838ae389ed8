package providers

import (
	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/deployer/kind"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/job"
)

var _ job.Blocker = (*kind.Provider)(nil)

func defineKind(flags *pflag.FlagSet) job.Builder {
	var options kind.Options
	flags.StringVar(&options.Config, "config", "", "a kind configuration file")
	flags.StringVar(&options.Image, "image-name", "", "the image of every node (default the config's, or kind's)")
	flags.StringVar(&options.Name, "cluster-name", "", "the cluster's name (default one made from the run's)")
	flags.IntVar(&options.Nodes, "nodes", 0, "the number of worker nodes")
	flags.StringVar(&options.ExportKubeconfig, "kubeconfig", "", exportUsage)
	flags.BoolVar(&options.Build, job.BuildPhase, false, "first build what is to be tested, from its source")
	flags.StringVar(&options.KubeRoot, "kube-root", "",
		"what --build takes: a checkout, a server tarball, its URL, a version or ci/MARKER (default the checkout here or in $GOPATH)")
	flags.StringVar(&options.BuildType, "build-type", "", "source, file, url, release or ci (default what --kube-root looks like)")
	flags.StringVar(&options.BaseImage, "base-image", "", "the image that --build starts from (default kind's)")
	job.MarkFiles(flags, "config", "kubeconfig")
	job.MarkAdjustable(flags, "nodes")
	job.MarkOwn(flags, "kubeconfig")
	return func(environment job.Environment) (phase.Provider, error) {
		options.Dir = environment.Dir
		options.Run = environment.Run
		options.Timeout = environment.Timeout
		if deployer := environment.Kubetest2; deployer != nil {
			options.Kubetest2Defaults = true
			options.TesterDir = deployer.TesterDir
			options.BuildOnly = deployer.BuildOnly
		}
		return kind.New(options)
	}
}
