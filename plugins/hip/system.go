package hip

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/ireerun/ireerun/sdk/gpu"
)

// onSystem adds where a system keeps the library, and the advice that fits there.
func onSystem(system string, v *gpu.Vendor) *gpu.Vendor {
	switch system {
	case "windows":
		v.Libraries = []string{"amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"}
		if sdk := os.Getenv("HIP_PATH"); sdk != "" {
			v.Folders = []string{filepath.Join(sdk, "bin")}
		}
		v.Install = "install AMD's graphics driver or HIP SDK"
		v.NoGPU = "check that the HIP SDK's hipInfo lists one"
	case "darwin":
		v.Libraries = []string{"libamdhip64.dylib"}
		v.Install = "AMD makes none for macOS, so use the driver local-task or vulkan"
	default:
		v.Libraries = []string{"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}
		v.Folders = []string{filepath.Join(cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm"), "lib")}
		v.Install = "install ROCm"
		v.NoGPU = "check that rocminfo lists one, and that this user can open /dev/kfd and /dev/dri"
	}
	return v
}
