package cli

import (
	"path/filepath"
	"testing"
)

func TestAChangedFileIsReportedOnceItIsStill(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.toml")
	writeFlags(t, path, "")
	watch := newFileWatch(path)
	for look, c := range []struct {
		saved string
		want  bool
	}{{"", false}, {"half", false}, {"the whole", false}, {"", true}, {"", false}} {
		if c.saved != "" {
			writeFlags(t, path, c.saved)
		}
		if got := watch.changed(); got != c.want {
			t.Errorf("look %d gave %t", look, got)
		}
	}
}
