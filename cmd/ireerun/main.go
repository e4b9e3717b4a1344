// Command ireerun runs, times, tests and inspects the modules that the IREE compiler writes.
//
// Through a link or a copy named iree-run-module, iree-benchmark-module or iree-check-module, it stands in for that tool.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/cli"
	"github.com/ireerun/ireerun/plugins"
)

func main() {
	plugins.Embed()
	if len(os.Args) > 1 {
		cobra.MousetrapHelpText = "" // Cobra would otherwise refuse to run from a shortcut on Windows.
	}
	os.Exit(cli.Main(os.Args, os.Stdin, os.Stdout, os.Stderr))
}
