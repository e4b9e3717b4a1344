package gputarget

import (
	"strings"
	"testing"
)

func TestAdvice(t *testing.T) {
	for chip, want := range map[string]string{
		"sm_52":   "sm_52 is older than sm_60",
		"sm_80":   "--iree-cuda-target=sm_80",
		"sm_88":   "--iree-cuda-target=sm_87, the nearest",
		"sm_90":   "--iree-cuda-target=sm_89, the nearest",
		"sm_100a": "--iree-cuda-target=sm_89, the nearest",
		"sm_130":  "--iree-cuda-target=sm_121, the nearest",
		"gfx90a":  "--iree-rocm-target=gfx90a",
		"gfx1102": "--iree-rocm-target=gfx1100, the nearest that compiler 3.14 knows, and run it with HSA_OVERRIDE_GFX_VERSION=11.0.0",
		"gfx1030": "no target whose code runs on gfx1030",
		"acme9":   "compile it for acme9",
	} {
		if got := Advice(chip); !strings.Contains(got, want) {
			t.Errorf("for %s: got %q, want %q", chip, got, want)
		}
	}
}
