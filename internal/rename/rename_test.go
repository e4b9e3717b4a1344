package rename

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/ireerun/ireerun/internal/platform"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFileThatARuntimeHasMappedIsRemoved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.irpa")
	check(t, os.WriteFile(path, []byte("weights"), 0o600))
	loaded, err := platform.Open(path, false)
	check(t, err)
	defer loaded.Close()
	shared, err := platform.Duplicate(loaded)
	check(t, err)
	defer shared.Close()
	data, err := platform.Map(shared, int64(len("weights")), false)
	check(t, err)
	defer platform.Unmap(data)

	check(t, Remove(path))
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || string(data) != "weights" {
		t.Errorf("got %v, and the mapping has %q", err, data)
	}
}

func TestAFileThatARuntimeHasOpenIsReplaced(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "m.vmfb")
	replace := func(text string) {
		t.Helper()
		check(t, os.WriteFile(path+".new", []byte(text), 0o600))
		check(t, Replace(path+".new", path))
		if got, _ := os.ReadFile(path); string(got) != text {
			t.Errorf("got %q, want %q", got, text)
		}
	}
	replace("first")
	loaded, err := platform.Open(path, false)
	check(t, err)
	replace("second")
	if got, err := io.ReadAll(loaded); string(got) != "first" {
		t.Errorf("the open file has %q, %v", got, err)
	}
	check(t, loaded.Close())
	replace("third")
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("the folder has %v", files)
	}
}
