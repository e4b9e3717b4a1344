//go:build unix

package discovery

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/status"
)

var chip = Key{Driver, "chip"}

// folderWith returns a folder of empty files. Only programs can be executed, as after a download.
func folderWith(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		mode := os.FileMode(0o700)
		if strings.Contains(name, ".so") {
			mode = 0o600
		}
		if err := os.WriteFile(filepath.Join(dir, name), nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func find(t *testing.T, search Search, key Key) Entry {
	t.Helper()
	entry, err := search.Find(key)
	if err != nil {
		t.Fatal(err)
	}
	return entry
}

func TestALibraryIsFoundWhereABinaryWouldBe(t *testing.T) {
	library, binary := chip.LibraryName(), chip.BinaryName()
	withLibrary, withBinary, withBoth := folderWith(t, library), folderWith(t, binary), folderWith(t, library, binary)
	for name, c := range map[string]struct {
		dirs, path []string
		want       string
	}{
		"in a plugin folder":             {[]string{withLibrary, withBinary}, nil, filepath.Join(withLibrary, library)},
		"after a binary in the same one": {[]string{withBoth}, nil, filepath.Join(withBoth, binary)},
		"before PATH":                    {[]string{withLibrary}, []string{withBinary}, filepath.Join(withLibrary, library)},
		"on PATH":                        {nil, []string{withLibrary}, filepath.Join(withLibrary, library)},
		"after any binary on PATH":       {nil, []string{withLibrary, withBinary}, filepath.Join(withBinary, binary)},
	} {
		t.Setenv("PATH", strings.Join(c.path, ":"))
		search := Search{Dirs: c.dirs}
		listed := search.List(Driver)
		if entry := find(t, search, chip); entry.Path != c.want || !slices.Equal(listed, []Entry{entry}) {
			t.Errorf("%s: found %s and listed %v, want %s", name, entry.Path, listed, c.want)
		}
		if providers := search.List(Provider); len(providers) > 0 {
			t.Errorf("%s: listed the providers %v", name, providers)
		}
	}
}

func TestTheWorkingFolderIsNotSearchedThroughPath(t *testing.T) {
	t.Chdir(folderWith(t, chip.LibraryName()))
	t.Setenv("PATH", ":.")
	if entry, err := (Search{}).Find(chip); !errors.Is(err, status.NotFound) {
		t.Errorf("found %q, %v", entry.Path, err)
	}
}

func TestAConfiguredPathIsALibraryByItsEnd(t *testing.T) {
	for path, want := range map[string]bool{"npu.so": true, "/opt/libnpu.so.1.2": true, "/a.so/npu": false, "npu.sock": false} {
		entry := find(t, Search{Known: map[Key]Binary{chip: {Path: path}}}, chip)
		if entry.IsLibrary() != want {
			t.Errorf("%s: a library %t, want %t", path, !want, want)
		}
	}
}

func TestALibraryIsRunByTheFirstLoader(t *testing.T) {
	libraries, inFolder, onPath := folderWith(t, chip.LibraryName()), folderWith(t, loaderName), folderWith(t, loaderName)
	search := Search{Dirs: []string{libraries}}
	expect := func(want string) {
		t.Helper()
		if got, err := find(t, search, chip).Executable(); got != want || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
	t.Setenv("PATH", "")
	_, err := find(t, search, chip).Executable()
	if !errors.Is(err, status.FailedPrecondition) || !strings.Contains(err.Error(), "call plugins.Embed() or sdk.EmbedLoader(loader.Load)") {
		t.Errorf("with no loader: %v", err)
	}
	t.Setenv("PATH", onPath)
	expect(filepath.Join(onPath, loaderName))
	EmbedLoader()
	t.Cleanup(func() { embedded.loader = false })
	thisProgram, _ := platform.ThisProgram()
	expect(thisProgram)
	search.Dirs = append(search.Dirs, inFolder)
	expect(filepath.Join(inFolder, loaderName))
	search.Known = map[Key]Binary{chip: {SHA256: fmt.Sprintf("%x", sha256.Sum256(nil))}}
	expect(thisProgram)
}
