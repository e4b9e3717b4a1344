package program

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/ireerun/ireerun/internal/platform"
)

// stockDrivers has a --device value for each of the compiler's kinds of device that ireerun has a driver for.
var stockDrivers = map[string]string{"local": "local-task", "hip": "hip", "cuda": "cuda", "vulkan": "vulkan"}

// cpuTargets has the compiler's names for each processor that runs kernels.
var cpuTargets = map[string]struct{ architecture, triple string }{
	"amd64": {"x86_64", "x86_64-unknown-linux-gnu"},
	"arm64": {"arm_64", "aarch64-unknown-linux-gnu"},
}

// adviceFor says what to do about a module that wants a kind of device with an executable format, and found none.
// The kind may be unknown. kindGiven is whether there is a device of that kind.
func adviceFor(kind, format string, kindGiven bool) string {
	const recompile = "recompile it for this device with --iree-hal-target-device"
	host := cpuTargets[runtime.GOARCH]
	isNative := strings.HasPrefix(format, "embedded-elf-") || strings.HasPrefix(format, "system-")
	driver, isStock := stockDrivers[kind]
	switch {
	case format == "static":
		return "its kernels are not in the file, but in a static library that only a C program can link; " +
			"recompile it without --iree-llvmcpu-link-static, --iree-llvmcpu-static-library-output-path and --iree-llvmcpu-link-embedded=false"
	case isNative && !strings.Contains(format, "-"+host.architecture):
		return "its kernels are for another processor or system; recompile it with --iree-llvmcpu-target-triple=" + host.triple +
			" and an --iree-llvmcpu-target-cpu to match"
	case strings.HasPrefix(format, "system-") && !strings.HasPrefix(format, "system-"+platform.LibraryFormat()+"-"):
		return "its kernels are a library for another system; recompile it without --iree-llvmcpu-link-embedded=false, and it runs on all"
	case isNative && kindGiven:
		return "its kernels may need features that this processor lacks; recompile it here with --iree-llvmcpu-target-cpu=host"
	case format == "vulkan-spirv-bda-v1" && kindGiven:
		return "its kernels need the Vulkan features bufferDeviceAddress and shaderInt64; recompile it with --iree-vulkan-dispatch-abi=descriptors"
	case format == "vulkan-spirv-fb-ptr":
		return "ireerun does not run that experimental format; recompile it without --iree-vulkan-experimental-indirect-bindings"
	case kindGiven || kind == "":
		return recompile
	case isStock:
		return fmt.Sprintf("run it with --device=%s, or %s", driver, recompile)
	}
	return fmt.Sprintf("ireerun comes with no %s driver, so %s, or name a plugin that is one with --device", kind, recompile)
}
