package recipe

import (
	"testing"

	"github.com/ireerun/ireerun/core/hal"
)

func TestTargetOfADevice(t *testing.T) {
	for want, device := range map[string]hal.DeviceInfo{
		"host":   {Architecture: "x86_64", Formats: []string{"vmvx-bytecode-fb", "embedded-elf-x86_64"}},
		"vmvx":   {Formats: []string{"vmvx-bytecode-fb"}},
		"gfx942": {Architecture: "gfx942:sramecc+:xnack-", Formats: []string{"rocm-hsaco-fb"}},
		"sm_120": {Architecture: "sm_120", Formats: []string{"cuda-nvptx-fb"}},
		"":       {Architecture: "abacus", Formats: []string{"abacus"}},
	} {
		if got := TargetOf(device); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
