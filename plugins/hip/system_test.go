package hip

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/gpu"
)

func TestAMissingLibraryGetsTheAdviceOfItsSystem(t *testing.T) {
	t.Setenv("IREE_HIP_DYLIB_PATH", "")
	sdk := t.TempDir()
	t.Setenv("HIP_PATH", sdk)
	if err := os.Mkdir(filepath.Join(sdk, "bin"), 0o700); err != nil {
		t.Fatal(err)
	}
	for system, parts := range map[string][]string{
		"windows": {"amdhip64_7.dll: ", "amdhip64.dll: ", "HIP SDK", filepath.Join(sdk, "bin", "amdhip64_7.dll")},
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
