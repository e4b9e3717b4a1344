package core_test

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/paramfile"
	"github.com/ireerun/ireerun/internal/systemtest"
)

const exported = "testdata/exported"

var biased = []float32{11, 22, 33, 44}

func copyTo(t *testing.T, path, source string) string {
	t.Helper()
	check(t, os.WriteFile(path, must(os.ReadFile(source))(t), 0o600))
	return path
}

// stampedFor writes the weights of the module exported, with the stamp of a given module.
func stampedFor(t *testing.T, path, module string) string {
	t.Helper()
	check(t, paramfile.Stamp(copyTo(t, path, exported+".irpa"), sha256.Sum256(must(os.ReadFile(module))(t)), nil))
	return path
}

// lonely returns a copy of the module exported in a new folder, and where its weights belong.
func lonely(t *testing.T) (module, weights string) {
	t.Helper()
	needAMD64(t)
	folder := t.TempDir()
	return copyTo(t, filepath.Join(folder, "m.v2.vmfb"), exported+".vmfb"), filepath.Join(folder, "m.v2.irpa")
}

func TestStampedWeightsAreFoundBesideTheModule(t *testing.T) {
	rt := open(t)
	module, weights := lonely(t)
	stampedFor(t, weights, module)
	wantCall(t, load(t, rt, module), "main", biased, four)
	load(t, rt, digits, core.WithLibrary(module))

	link := filepath.Join(t.TempDir(), "link.vmfb")
	systemtest.Symlink(t, module, link)
	wantCall(t, load(t, rt, link), "main", biased, four)

	// In a cache of blobs, only the links are side by side.
	blob := filepath.Join(filepath.Dir(weights), "blob")
	check(t, os.Rename(weights, blob))
	systemtest.Symlink(t, blob, strings.TrimSuffix(link, "vmfb")+"irpa")
	wantCall(t, load(t, rt, link), "main", biased, four)
}

func TestOtherNeighboursAreOnlyMentioned(t *testing.T) {
	rt := open(t)
	ways := map[string]func(path string){
		"was looked for beside the module":   func(string) {},
		"was not written by ireerun compile": func(path string) { copyTo(t, path, exported+".irpa") },
		"cut short":                          func(path string) { check(t, os.Truncate(stampedFor(t, path, digits), 200)) },
	}
	if runtime.GOOS != "windows" {
		ways["is not a regular file"] = func(path string) { systemtest.MakePipe(t, path) }
	}
	for reason, create := range ways {
		module, weights := lonely(t)
		create(weights)
		wantError(t, errorOf(rt.Load(t.Context(), module)), core.ErrNotFound, "that scope has no file; pass --parameters=model=FILE", weights, reason)
		wantCall(t, load(t, rt, module, core.WithParameters("model", exported+".irpa")), "main", biased, four)
	}
}

func TestWeightsOfAnotherCompilationAreRefused(t *testing.T) {
	rt := open(t)
	module, stale := lonely(t)
	stampedFor(t, stale, digits)
	wantError(t, errorOf(rt.Load(t.Context(), module)), core.ErrFailedPrecondition, stale, module, "different compilations")
	wantError(t, errorOf(rt.Load(t.Context(), exported+".vmfb", core.WithParameters("model", stale))),
		core.ErrFailedPrecondition, stale, "different compilations")

	right := core.WithParameters("model", stampedFor(t, filepath.Join(t.TempDir(), "right.irpa"), module))
	wantCall(t, load(t, rt, module, right), "main", biased, four)
	wantCall(t, must(rt.LoadBytes(t.Context(), must(os.ReadFile(module))(t), right))(t), "main", biased, four)

	// A module without parameters does not look.
	plain := copyTo(t, filepath.Join(t.TempDir(), "plain.vmfb"), digits)
	stampedFor(t, strings.TrimSuffix(plain, "vmfb")+"irpa", module)
	load(t, rt, plain)
}

func TestOneModulesWeightsCannotHideAnothers(t *testing.T) {
	module, weights := lonely(t)
	stampedFor(t, weights, module)
	library := stampedFor(t, filepath.Join(t.TempDir(), "library.irpa"), digits)
	_, err := open(t).Load(t.Context(), module, core.WithLibrary(digits), core.WithParameters("model", library))
	wantError(t, err, core.ErrInvalidArgument, library, weights, "both have the parameter")
}
