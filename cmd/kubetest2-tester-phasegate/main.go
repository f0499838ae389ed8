// Command kubetest2-tester-phasegate proves that any deployer's cluster is
// ready, and can then guard it while another tester runs.
package main

import (
	"os"

	"github.com/phasegate/phasegate/internal/cli"
	"github.com/phasegate/phasegate/internal/cli/kubetest2/tester"
)

func main() { os.Exit(cli.Main(tester.Execute)) }
