package gpu

import (
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
)

func TestPlacesKeepTheirDrives(t *testing.T) {
	t.Setenv("IREE_ACME_DYLIB_PATH", `file:C:\Program Files\Acme\a.dll;D:\absent`)
	want := []string{`C:\Program Files\Acme\a.dll`, `D:\absent`}
	if got := madeUpVendor().candidates(hal.Options{}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
