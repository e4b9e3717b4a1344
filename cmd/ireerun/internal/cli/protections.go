package cli

import (
	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/trust"
)

// protectionFlags are flags of every command that runs a module. They add to the settings of each device that it uses.
type protectionFlags struct{ trust.Protections }

func (f *protectionFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.Sandbox, "sandbox", false, "confine the module's kernels: no files, network or other processes")
	flags.BoolVar(&f.ZeroMemory, "zero_memory", false, "clear memory between uses, so that a call finds nothing of earlier ones")
	flags.BoolVar(&f.GuardBuffers, "guard_buffers", false, "report a kernel that runs off a buffer or uses a freed one; this is slow")
}
