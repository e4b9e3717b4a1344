// Package plugins embeds the stock drivers and microkernels in a program.
package plugins

import (
	"github.com/ireerun/ireerun/plugins/cuda"
	"github.com/ireerun/ireerun/plugins/hip"
	"github.com/ireerun/ireerun/plugins/loader"
	"github.com/ireerun/ireerun/plugins/localsync"
	"github.com/ireerun/ireerun/plugins/localtask"
	"github.com/ireerun/ireerun/plugins/ukernels"
	"github.com/ireerun/ireerun/plugins/vulkan"
	"github.com/ireerun/ireerun/sdk"
)

// Embed is [sdk.Embed] for local-task (the default device), local-sync, hip, cuda, vulkan and the stock microkernel provider.
// It also embeds the loader for drivers that are shared libraries.
// Call it first in main, or in TestMain. To embed fewer, call sdk.Embed with those.
func Embed() {
	sdk.Embed(localtask.Driver(), localsync.Driver(), hip.Driver(), cuda.Driver(), vulkan.Driver(), ukernels.Provider())
	sdk.EmbedLoader(loader.Load)
}
