package cli

import (
	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/core"
)

// protectionFlags are flags of every command that runs a module. They add to the settings of each device that it uses.
type protectionFlags struct{ sandbox, zeroMemory, guardBuffers bool }

func (f *protectionFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.sandbox, "sandbox", false, "confine the module's kernels: no files, network or other processes")
	flags.BoolVar(&f.zeroMemory, "zero_memory", false, "clear memory between uses, so that a call finds nothing of earlier ones")
	flags.BoolVar(&f.guardBuffers, "guard_buffers", false, "report a kernel that runs off a buffer or uses a freed one; this is slow")
}

func (f *protectionFlags) apply(devices []core.DeviceConfig) {
	for i := range devices {
		d := &devices[i]
		d.Sandbox = d.Sandbox || f.sandbox
		d.ZeroMemory = d.ZeroMemory || f.zeroMemory
		d.GuardBuffers = d.GuardBuffers || f.guardBuffers
		d.InProcess = d.InProcess && !f.sandbox && !f.guardBuffers
		f.apply(d.Fallback)
	}
}
