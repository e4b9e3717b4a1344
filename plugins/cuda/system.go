package cuda

import "github.com/ireerun/ireerun/sdk/gpu"

// onSystem adds where a system keeps the library, and the advice that fits there.
func onSystem(system string, v *gpu.Vendor) *gpu.Vendor {
	v.Install = "install the NVIDIA driver"
	switch system {
	case "windows":
		v.Libraries = []string{"nvcuda.dll"}
	case "darwin":
		v.Libraries = []string{"libcuda.dylib"}
		v.Install = "NVIDIA makes none for macOS, so use the driver local-task or vulkan"
	default:
		v.Libraries = []string{"libcuda.so.1", "libcuda.so"} // The second may be the toolkit's stub.
		v.Folders = []string{"/usr/local/nvidia/lib64"}      // Where some container platforms mount the driver.
	}
	return v
}
