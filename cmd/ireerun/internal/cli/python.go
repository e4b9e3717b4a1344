package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost"
)

// pythonHostCommand is private to the Python package, which comes in one wheel with this program.
func (a *app) pythonHostCommand() *cobra.Command {
	var protocol int
	command := &cobra.Command{
		Use:    "python-host",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return pyhost.Serve(command.Context(), protocol, os.Stdin, a.stderr)
		},
	}
	command.Flags().IntVar(&protocol, "protocol", 0, "the version that the package speaks")
	return command
}
