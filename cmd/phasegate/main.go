// Command phasegate brings clusters up in phases, and proves readiness between them.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/phasegate/phasegate/internal/base/console"
	"github.com/phasegate/phasegate/internal/base/version"
	"github.com/phasegate/phasegate/internal/cli"
	"github.com/phasegate/phasegate/internal/cli/kubetest2/deployer"
	"github.com/phasegate/phasegate/internal/cli/kubetest2/tester"
	"github.com/phasegate/phasegate/internal/local/assets"
)

// It is also the two kubetest2 programs, when started under such a name, so that a release's archive holds one file.
func main() {
	switch name := filepath.Base(os.Args[0]); {
	case strings.HasPrefix(name, "kubetest2-tester-"):
		os.Exit(cli.Main(tester.Execute))
	case strings.HasPrefix(name, "kubetest2-"):
		os.Exit(cli.Main(deployer.Execute))
	}
	os.Exit(cli.Main(execute))
}

func execute(ctx context.Context, args []string) int {
	if len(args) == 1 && args[0] == raceProgram.Command {
		raceProgram.Serve()
	}
	root, started := newRoot(), false
	root.SetArgs(args)
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		err = cli.Usage(fmt.Errorf("%w\nsee %s --help", err, command.CommandPath()))
	}
	cli.Report(err)
	return cli.ExitCode(ctx, err)
}

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "phasegate",
		Short: "Bring Kubernetes clusters up in phases, and prove that each is ready",
		Long: `phasegate proves readiness by the path that a real request takes, and says why not.

Exit codes: 0 ready; 1 not ready in time, or a phase failed; 2 bad usage or input;
3 broken; 4 access still denied at the deadline; 128+n after a signal.`,
		Version: version.String(), SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(
		initCommand(), runCommand(), upCommand(), downCommand(),
		waitCommand(), checkCommand(), applyCommand(), lintCommand(),
		exploreCommand(), raceCommand(), holdCommand(true), holdCommand(false), superviseCommand(),
		janitorCommand(), assetsCommand(), versionCommand(),
	)
	return root
}

func versionCommand() *cobra.Command {
	return &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Run: func(*cobra.Command, []string) {
		fmt.Fprintf(console.Stdout, "phasegate %s (%s, %s/%s)\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	}}
}

func assetsCommand() *cobra.Command {
	var wanted string
	command := &cobra.Command{
		Use: "assets", Args: cobra.NoArgs,
		Short:   "Print the folder of the local provider's programs and kubectl, fetching them if need be",
		Example: `  export PATH="$(phasegate assets):$PATH"`,
		RunE: func(command *cobra.Command, _ []string) error {
			parsed, err := assets.ParseVersion(wanted)
			if err != nil {
				return cli.Usage(err)
			}
			dir, err := assets.Find(command.Context(), parsed, func(line string) { fmt.Fprintln(console.Stderr, line) })
			if err == nil {
				fmt.Fprintln(console.Stdout, dir)
			}
			return err
		},
	}
	command.Flags().StringVar(&wanted, "kubernetes-version", "",
		"the version of Kubernetes (default whatever is installed, or "+assets.DefaultVersion+")")
	return command
}
