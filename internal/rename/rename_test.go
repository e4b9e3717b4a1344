package rename

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/ireerun/ireerun/internal/platform"
)

func TestAFileThatARuntimeHasOpenIsReplaced(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "m.vmfb")
	replace := func(text string) {
		t.Helper()
		check(os.WriteFile(path+".new", []byte(text), 0o600))
		check(Replace(path+".new", path))
		if got, _ := os.ReadFile(path); string(got) != text {
			t.Errorf("got %q, want %q", got, text)
		}
	}
	replace("first")
	loaded, err := platform.Open(path, false)
	check(err)
	replace("second")
	if got, err := io.ReadAll(loaded); string(got) != "first" {
		t.Errorf("the open file has %q, %v", got, err)
	}
	check(loaded.Close())
	replace("third")
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("the folder has %v", files)
	}
}
