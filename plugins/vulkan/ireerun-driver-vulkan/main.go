// Command ireerun-driver-vulkan is the vulkan driver as a plugin of its own.
package main

import (
	"github.com/ireerun/ireerun/plugins/vulkan"
	"github.com/ireerun/ireerun/sdk"
)

func main() { sdk.Serve(vulkan.Driver()) }
