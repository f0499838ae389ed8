// Command kubetest2-phasegate is phasegate as a kubetest2 deployer.
package main

import (
	"os"

	"github.com/phasegate/phasegate/internal/cli"
	"github.com/phasegate/phasegate/internal/cli/kubetest2/deployer"
)

func main() { os.Exit(cli.Main(deployer.Execute)) }
