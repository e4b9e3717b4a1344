package cuda

import (
	"errors"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/gpu"
)

func TestAMissingLibraryGetsTheAdviceOfItsSystem(t *testing.T) {
	t.Setenv("IREE_CUDA_DYLIB_PATH", "")
	for system, parts := range map[string][]string{
		"windows": {"nvcuda.dll: ", "install the NVIDIA driver"},
		"darwin":  {"none for macOS", "local-task"},
	} {
		vendor := onSystem(system, Driver().(*gpu.Vendor))
		vendor.Symbols.Init = "absent" // In case this machine has the library.
		_, err := vendor.Devices(t.Context(), hal.Settings{})
		for _, part := range parts {
			if !errors.Is(err, hal.Unavailable) || !strings.Contains(err.Error(), part) {
				t.Errorf("on %s, %v lacks %q", system, err, part)
			}
		}
	}
}
