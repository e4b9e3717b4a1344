package compile_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/paramfile"
	"github.com/ireerun/ireerun/internal/testcompiler"
)

// large returns a model that compiles to a module and to the stored sample's weights, and is large enough to be asked for them.
func large(t *testing.T, module string) string {
	weights, err := filepath.Abs("testdata/version1/model.irpa")
	check(t, err)
	return "compile() { " + testcompiler.Emit(module) + `; has outline-constants && cp '` + weights + `' "$weights"; }` + "\n#" + strings.Repeat(" ", 1<<20)
}

func checkSample(t *testing.T, path string) {
	t.Helper()
	module, err := openRuntime(t).Load(t.Context(), path)
	check(t, err)
	function, err := module.Function("main")
	check(t, err)
	if got, want := function.String(), "main(ids: batch x length x i64) -> (levels: batch x length x 3 x ui8)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	results, err := function.Call(t.Context(), core.Named{"ids": core.ArrayOf([]int64{0, -1}, 1, 2)})
	check(t, err)
	if got, err := core.Read[uint8](t.Context(), results.Tensor(0)); err != nil || !slices.Equal(got, []uint8{200, 1, 2, 218, 22, 26}) {
		t.Errorf("got %v, %v", got, err)
	}
	_, err = function.Call(t.Context(), core.ArrayOf([]int64{5}, 1, 1))
	expectError(t, err, core.ErrInvalidArgument, "ids", "is 5", "from -5 to 4")
}

func TestWhatTheFirstReleaseStoredStillRuns(t *testing.T) {
	checkSample(t, "testdata/version1/model.vmfb")
}

func TestFileWritesWeightsBesideTheModuleAndRemovesStaleOnes(t *testing.T) {
	c := setUp(t)
	folder := t.TempDir()
	output := filepath.Join(folder, "out.vmfb")
	_, err := compile.File(t.Context(), c.Model("m.onnx", large(t, "testdata/version1/model.vmfb")), output, compile.Options{Recipe: "plain"})
	check(t, err)
	checkSample(t, output)

	// This module reads none of the weights that are exported with it.
	_, err = compile.File(t.Context(), c.Model("m.onnx", large(t, "../testdata/cases/double4.vmfb")), output, compile.Options{})
	check(t, err)
	if files, _ := os.ReadDir(folder); len(files) != 1 {
		t.Errorf("the folder has %v", files)
	}
}

func TestWeightsThatTheModuleDoesNotReadAreDropped(t *testing.T) {
	c := setUp(t)
	result, err := compile.Open(t.Context(), c.Model("m.onnx", large(t, "../core/testdata/exported.vmfb")), compile.Options{})
	check(t, err)
	defer result.Close()
	file, err := os.Open(paramfile.Beside(result.Path())[0])
	check(t, err)
	defer file.Close()
	if entries, err := paramfile.IndexFile(file); err != nil || len(entries) != 1 || !entries[0].IsStamp() {
		t.Errorf("got %v, %v", entries, err)
	}
}

func TestFileLosesNothingOfTheUsers(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", large(t, "testdata/version1/model.vmfb"))
	folder := filepath.Dir(model)
	output, theirs := filepath.Join(folder, "m.vmfb"), filepath.Join(folder, "m.irpa")
	for _, path := range []string{output, theirs} {
		check(t, os.WriteFile(path, []byte("mine"), 0o600))
	}
	for _, bad := range []string{model, theirs, folder, ""} {
		_, err := compile.File(t.Context(), model, bad, compile.Options{})
		expectError(t, err, core.ErrInvalidArgument, ".vmfb")
	}
	_, err := compile.File(t.Context(), model, filepath.Join(folder, "no", "m.vmfb"), compile.Options{})
	expectError(t, err, core.ErrNotFound, "no folder")
	expectRuns(t, c, 0)

	_, err = compile.File(t.Context(), model, output, compile.Options{})
	expectError(t, err, core.ErrAlreadyExists, theirs)
	_, err = compile.File(t.Context(), c.Model("m.onnx", "compile() { exit 1; }"), output, compile.Options{})
	expectError(t, err, core.ErrInternal)
	if data, _ := os.ReadFile(output); string(data) != "mine" {
		t.Errorf("the output has %.20q", data)
	}
	_, err = compile.File(t.Context(), c.Model("m.onnx", works), output, compile.Options{})
	check(t, err)
	if data, _ := os.ReadFile(theirs); string(data) != "mine" {
		t.Errorf("the weights have %.20q", data)
	}
	if files, _ := os.ReadDir(folder); len(files) != 3 {
		t.Errorf("the folder has %v", files)
	}
}

func TestTheWeightsOfAnotherModuleWithTheSameStemAreKept(t *testing.T) {
	c := setUp(t)
	stem := filepath.Join(t.TempDir(), "v")
	model := c.Model("m.onnx", large(t, "testdata/version1/model.vmfb"))
	for range 2 {
		_, err := compile.File(t.Context(), model, stem+".1", compile.Options{})
		check(t, err)
	}
	_, err := compile.File(t.Context(), model, stem+".2", compile.Options{})
	expectError(t, err, core.ErrAlreadyExists)
	_, err = compile.File(t.Context(), c.Model("m.onnx", works), stem+".3", compile.Options{})
	check(t, err)
	checkSample(t, stem+".1")
}
