package compile_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
)

func TestLoadCompilesOnceAndTheModuleOutlivesItsFiles(t *testing.T) {
	c := setUp(t)
	r := openRuntime(t)
	model := c.Model("m.onnx", works)
	for _, options := range []compile.Options{{}, {}, {NoCache: true}} {
		module, err := compile.Load(t.Context(), r, model, options)
		check(t, err)
		check(t, module.Device().Reset(t.Context()))
		results, err := module.Call(t.Context(), "main", []float32{1, 2, 3, 4})
		check(t, err)
		if got, err := core.Read[float32](t.Context(), results.Tensor(0)); err != nil || !slices.Equal(got, []float32{2, 4, 6, 8}) {
			t.Errorf("got %v, %v", got, err)
		}
	}
	expectRuns(t, c, 2)
}

func TestTheKeyHasAllThatDecidesTheResultAndNothingElse(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", works)
	first := compiled(t, model, compile.Options{})
	quiet := compile.Options{Timeout: time.Hour, Progress: func(step string) { t.Errorf("a cached result had the step %q", step) }}
	if again := compiled(t, c.Model("COPY.ONNX", works), quiet); again != first {
		t.Errorf("a copy is at %s, not %s", again, first)
	}

	spec := c.Model("spec.mlir", "one")
	withSpec := compile.Options{Flags: []string{"--iree-spec=" + spec}}
	for i, options := range []compile.Options{{Target: "arm64"}, {Shapes: []string{"n=1"}}, {Recipe: "plain"}, withSpec} {
		compiled(t, model, options)
		expectRuns(t, c, 2+i)
	}
	check(t, os.WriteFile(spec, []byte("two"), 0o600))
	compiled(t, model, withSpec)
	expectRuns(t, c, 6)
	c.SetVersion("2")
	compiled(t, model, compile.Options{})
	expectRuns(t, c, 7)
}

const withData = `import() {
  echo "{\"files\": {\"w.data\": $(stat -c %.9Y "${model%/*}/w.data" | tr -d .)}}" >"$folder/report.json"
}
`

func TestExternalDataIsPartOfTheKey(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", withData+works)
	data := filepath.Join(filepath.Dir(model), "w.data")
	for _, step := range []struct {
		content string
		runs    int
	}{{"a", 1}, {"a", 1}, {"b", 2}, {"a", 2}} {
		check(t, os.WriteFile(data, []byte(step.content), 0o600))
		check(t, os.Chtimes(data, time.Time{}, time.Unix(1e9, 0)))
		compiled(t, model, compile.Options{})
		expectRuns(t, c, step.runs)
	}
}

func TestFilesThatChangeDuringACompilationAreNotCached(t *testing.T) {
	c := setUp(t)
	for _, changed := range []string{"m.onnx", "w.data"} {
		model := c.Model("m.onnx", withData+`compile() { echo >>"$CHANGED"; `+emit+"; }")
		data := filepath.Join(filepath.Dir(model), "w.data")
		check(t, os.WriteFile(data, nil, 0o600))
		check(t, os.Chtimes(data, time.Time{}, time.Unix(1e9, 0)))
		t.Setenv("CHANGED", filepath.Join(filepath.Dir(model), changed))
		fails(t, model, compile.Options{}, core.ErrAborted, "changed meanwhile")
	}
	if entries := inCache("entries/*"); len(entries) > 0 {
		t.Errorf("the cache has %v", entries)
	}
}

func TestCallersAtOnceShareOneCompilation(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", "compile() { sleep 0.1; "+emit+"; }")
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			result, err := compile.Open(t.Context(), model, compile.Options{})
			if err != nil {
				t.Error(err)
				return
			}
			defer result.Close()
			if !exists(result.Path()) {
				t.Error("the module is missing")
			}
		})
	}
	callers.Wait()
	expectRuns(t, c, 1)
}

func TestAWaitForAnotherCompilationEndsWithItsContext(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.mlir", "compile() { sleep 600; }")
	first, stopFirst := context.WithCancel(t.Context())
	began, ended := make(chan struct{}), make(chan error)
	go func() {
		_, err := compile.Open(first, model, compile.Options{Progress: func(string) { close(began) }})
		ended <- err
	}()
	<-began
	second, stopSecond := context.WithCancel(t.Context())
	_, err := compile.Open(second, model, compile.Options{Progress: func(string) { stopSecond() }})
	expectError(t, err, core.ErrCancelled, "while compiling")
	stopSecond()
	stopFirst()
	expectError(t, <-ended, core.ErrCancelled)
	if left := inCache("work/*"); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestADamagedEntryIsCompiledAgain(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", works)
	path := compiled(t, model, compile.Options{})
	manifest := filepath.Join(filepath.Dir(path), "manifest.json")
	for i, damage := range []func() error{
		func() error { return os.Truncate(path, 10) },
		func() error { return os.Remove(path) },
		func() error { return os.Truncate(manifest, 0) },
		func() error { return os.Remove(manifest) },
	} {
		check(t, damage())
		compiled(t, model, compile.Options{})
		expectRuns(t, c, 2+i)
	}
	for _, fact := range inCache("facts/*") {
		check(t, os.WriteFile(fact, []byte("{"), 0o600))
	}
	compiled(t, model, compile.Options{})
	expectRuns(t, c, 5)
}

func TestTheLimitEvictsWhatWasUsedLongestAgoButNothingInUse(t *testing.T) {
	c := setUp(t)
	var models, paths []string
	for i := range 4 {
		models = append(models, c.Model("m.onnx", works+" # "+strconv.Itoa(i)))
	}
	for i, model := range models[:3] {
		paths = append(paths, compiled(t, model, compile.Options{}))
		check(t, os.Chtimes(filepath.Dir(paths[i]), time.Time{}, time.Unix(int64(i), 0)))
	}
	held, err := compile.Open(t.Context(), models[0], compile.Options{})
	check(t, err)
	defer held.Close()
	check(t, os.Chtimes(filepath.Dir(paths[0]), time.Time{}, time.Unix(0, 0)))
	compiled(t, models[1], compile.Options{})
	abandoned := filepath.Join(inCache("work")[0], "ireerun-ab", "partial")
	foreign := filepath.Join(inCache("work")[0], "01")
	check(t, os.MkdirAll(abandoned, 0o700))
	check(t, os.MkdirAll(foreign, 0o700))

	info, err := os.Stat(paths[0])
	check(t, err)
	paths = append(paths, compiled(t, models[3], compile.Options{CacheLimit: 3*info.Size() + 1000}), abandoned, foreign)
	var kept []bool
	for _, path := range paths {
		kept = append(kept, exists(path))
	}
	if want := []bool{true, true, false, true, false, true}; !slices.Equal(kept, want) {
		t.Errorf("kept %v, want %v", kept, want)
	}
}

func TestAResultOverTheLimitLastsUntilItIsClosedAndEvictsNothing(t *testing.T) {
	c := setUp(t)
	small := compiled(t, c.Model("m.onnx", works), compile.Options{})
	info, err := os.Stat(small)
	check(t, err)
	model := c.Model("m.onnx", large(t, "testdata/version1/model.vmfb"))
	result, err := compile.Open(t.Context(), model, compile.Options{CacheLimit: info.Size() + 1000})
	check(t, err)
	before := exists(result.Path())
	result.Close()
	if after := exists(result.Path()); !before || after || !exists(small) {
		t.Errorf("it existed before Close: %v; and after: %v; the other is kept: %v", before, after, exists(small))
	}
}

func TestAFallbackThatALimitForcedIsTriedAgainUnderOtherLimits(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", `compile() { has tiling && [ $(ulimit -d) = 65536 ] && fail "out of memory"; `+emit+"; }")
	output := filepath.Join(t.TempDir(), "m.vmfb")
	for _, step := range []struct {
		limit  int64
		recipe string
		runs   int
	}{{64 << 20, "plain", 2}, {64 << 20, "plain", 2}, {128 << 20, "offered", 3}, {64 << 20, "offered", 3}} {
		options := compile.Options{Target: "x86-64-v3", MemoryLimit: step.limit}
		if got, err := compile.File(t.Context(), model, output, options); err != nil || got != step.recipe {
			t.Errorf("got %q, %v; want %q", got, err, step.recipe)
		}
		expectRuns(t, c, step.runs)
	}
}

func TestAPathGoesUpFromALinkedFolderAsTheSystemDoes(t *testing.T) {
	c := setUp(t)
	below := filepath.Join(filepath.Dir(c.Model("m.onnx", works)), "below")
	link := filepath.Join(filepath.Dir(c.Model("m.onnx", "compile() { exit 1; }")), "link")
	check(t, os.Mkdir(below, 0o700))
	check(t, os.Symlink(below, link))
	t.Chdir(link)
	compiled(t, "../m.onnx", compile.Options{})
}

func TestTheLinkerIsGivenNoPathWithASpace(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", `compile() { case $TMPDIR in *" "*) exit 1 ;; esac; `+emit+"; }")
	compiled(t, model, compile.Options{CacheDir: filepath.Join(t.TempDir(), "my cache")})
}

func TestACacheThatCannotBeMadeNamesItsSetting(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", works)
	fails(t, model, compile.Options{CacheDir: model}, core.ErrFailedPrecondition, "compile.cache_dir")
}
