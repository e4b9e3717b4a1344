package hip

import (
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/gputest"
)

func TestImageChip(t *testing.T) {
	for image, want := range map[string]string{
		string(gputest.Executable(t, "add", "HIP1")):      "gfx942",
		string(gputest.Executable(t, "add_bare", "HIP1")): "gfx942",
		"amdgcn-amd-amdhsa--gfx90a:xnack-\xae":            "gfx90a",
		"amdgcn-amd-amdhsa--gfx10-3-generic":              "gfx10-3-generic",
		"amdgcn-amd-amdhsa--":                             "",
		"gfx942":                                          "",
	} {
		if got := imageChip([]byte(image)); got != want {
			t.Errorf("%.40q is for %q, want %q", image, got, want)
		}
	}
}

func TestExcludes(t *testing.T) {
	for compiledFor, want := range map[string]bool{"gfx1100": false, "gfx11-generic": false, "gfx1101": true, "gfx942": true} {
		if got := excludes(compiledFor, "gfx1100"); got != want {
			t.Errorf("%s on gfx1100: excluded is %v", compiledFor, got)
		}
	}
}

func FuzzImageChip(f *testing.F) {
	f.Add([]byte("amdgcn-amd-amdhsa--gfx90a:xnack-"))
	f.Fuzz(func(t *testing.T, image []byte) {
		if chip := imageChip(image); chip != "" && (!strings.HasPrefix(chip, "gfx") || len(chip) > 32) {
			t.Fatalf("got %q", chip)
		}
	})
}
