package cuda

import (
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/gputest"
)

// cubin returns the start of a cubin, given the ABI version and the flags of its ELF header.
func cubin(abi, flags string) string {
	return "\x7fELF\x02\x01\x01\x33" + abi + strings.Repeat("\x00", 39) + flags
}

func TestImageChip(t *testing.T) {
	for image, want := range map[string]string{
		string(gputest.Executable(t, "add", "CDA1")): "sm_60",
		".version 8.0\n.target sm_90a\n":             "sm_90a",
		".version 8.7\n.target sm_120, debug":        "sm_120",
		cubin("\x07", "\x5a\x05\x3c\x00"):            "sm_90",
		cubin("\x08", "\x02\x64\x00\x06"):            "sm_100",
		cubin("\x09", "\x02\x64\x00\x06"):            "",
		"\x7fELF":                                    "",
		"no target":                                  "",
	} {
		if got := imageChip([]byte(image)); got != want {
			t.Errorf("%.40q is for %q, want %q", image, got, want)
		}
	}
}

func TestExcludes(t *testing.T) {
	for compiledFor, want := range map[string]bool{"sm_60": false, "sm_90": false, "sm_90a": false, "sm_100": true, "sm_100f": true} {
		if got := excludes(compiledFor, "sm_90"); got != want {
			t.Errorf("%s on sm_90: excluded is %v", compiledFor, got)
		}
	}
}

func FuzzImageChip(f *testing.F) {
	f.Add([]byte("\n.target sm_90a"))
	f.Add([]byte(cubin("\x08", "\x02\x64\x00\x06")))
	f.Fuzz(func(t *testing.T, image []byte) {
		if chip := imageChip(image); chip != "" && (!strings.HasPrefix(chip, "sm_") || len(chip) > 7) {
			t.Fatalf("got %q", chip)
		}
	})
}
