package recipe

import (
	"testing"

	"github.com/ireerun/ireerun/core/hal"
)

func TestTargetOfADevice(t *testing.T) {
	driver := func(version int64) map[string]map[string]int64 {
		return map[string]map[string]int64{"cuda.device": {"driver_version": version}}
	}
	for want, device := range map[string]hal.DeviceInfo{
		"host":   {Architecture: "x86_64", Formats: []string{"vmvx-bytecode-fb", "embedded-elf-x86_64"}},
		"vmvx":   {Formats: []string{"vmvx-bytecode-fb"}},
		"gfx942": {Architecture: "gfx942:sramecc+:xnack-", Formats: []string{"rocm-hsaco-fb"}},
		"sm_120": {Architecture: "sm_120", Formats: []string{"cuda-nvptx-fb"}},
		"sm_90":  {Architecture: "sm_90", Queries: driver(12040)},
		"sm_86":  {Architecture: "sm_90", Queries: driver(12020)},
		"sm_75":  {Architecture: "sm_75", Queries: driver(12020)},
		"":       {Architecture: "abacus", Formats: []string{"abacus"}},
	} {
		if got := TargetOf(device); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
