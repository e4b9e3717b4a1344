package compile_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/testcompiler"
	"github.com/ireerun/ireerun/plugins"
)

var (
	emit  = testcompiler.Emit("../testdata/cases/double4.vmfb")
	works = "compile() { " + emit + "; }"
)

func TestMain(m *testing.M) {
	plugins.Embed()
	os.Exit(m.Run())
}

// setUp puts a stand-in compiler on PATH, and gives the test a cache folder of its own.
func setUp(t *testing.T) *testcompiler.Compiler {
	c := testcompiler.New(t)
	t.Setenv("PATH", c.Path())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	return c
}

func inCache(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("XDG_CACHE_HOME"), "ireerun", "modules", pattern))
	return paths
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// compiled returns the path that the result had.
func compiled(t *testing.T, model string, options compile.Options) string {
	t.Helper()
	result, err := compile.Open(t.Context(), model, options)
	check(t, err)
	check(t, result.Close())
	return result.Path()
}

func fails(t *testing.T, model string, options compile.Options, kind error, texts ...string) {
	t.Helper()
	_, err := compile.Open(t.Context(), model, options)
	expectError(t, err, kind, texts...)
}

func expectError(t *testing.T, err, kind error, texts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q is missing from: %v", text, err)
		}
	}
	if len(err.Error()) > 2000 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}

func expectRuns(t *testing.T, c *testcompiler.Compiler, want int) {
	t.Helper()
	if got := len(c.Runs()); got != want {
		t.Fatalf("the compiler has run %d times, want %d", got, want)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func openRuntime(t *testing.T) *core.Runtime {
	if runtime.GOARCH != "amd64" {
		t.Skip("the kernels in testdata are compiled for x86-64")
	}
	r, err := core.Open(t.Context(), core.Config{})
	check(t, err)
	t.Cleanup(func() { r.Close() })
	return r
}
