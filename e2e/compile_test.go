package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/internal/testcompiler"
)

var doubles = "compile() { " + testcompiler.Emit("../testdata/cases/double4.vmfb") + "; }"

// workshop runs commands in a folder of its own, with a stand-in compiler and one cache.
type workshop struct {
	*testcompiler.Compiler
	t             *testing.T
	folder, cache string
}

func newWorkshop(t *testing.T, script string) workshop {
	parallel(t)
	c := testcompiler.New(t)
	return workshop{c, t, filepath.Dir(c.Model("m.onnx", script)), t.TempDir()}
}

func (w workshop) prepare(line string) *process {
	p := prepare(w.t, "ireerun", words(line)...)
	p.Dir = w.folder
	p.Env = append(p.Env, "PATH="+w.Path(), "IREERUN_COMPILE_CACHE_DIR="+w.cache)
	return p
}

func (w workshop) run(line string) outcome {
	w.t.Helper()
	return w.prepare(line).finish()
}

func TestAModelGoesWhereverAModuleDoes(t *testing.T) {
	w := newWorkshop(t, doubles)
	w.run("m.onnx --input=1,2,3,4").expect(0, "4xf32=2 4 6 8", "importing m.onnx", "compiling m.onnx for host, with the recipe")
	if again := w.run("run --module=m.onnx --input=1,2,3,4 --device=local-sync").expect(0, "4xf32=2 4 6 8"); again.stderr != "" {
		t.Errorf("a cached model printed %s", again.stderr)
	}
	w.run("benchmark m.onnx --input=1,2,3,4 --benchmark_dry_run").expect(0, "BM_main")
	w.run("inspect m.onnx").expect(0, "(m.onnx, ", "Runs here      yes")
	w.run("compile m.onnx").expect(0, "wrote m.vmfb")
	w.run("compile -o other.vmfb m.onnx --device local-task").expect(0, "wrote other.vmfb")
	w.run("other.vmfb --input=1,2,3,4 --shape=n=1").expect(0, "4xf32=2 4 6 8", "--shape has no effect")
	if runs := w.Runs(); len(runs) != 1 {
		t.Errorf("the compiler ran with %q", runs)
	}
}

func TestFlagsReachTheCompiler(t *testing.T) {
	w := newWorkshop(t, doubles)
	flags := writeFile(t, "flags", []byte("--iree-from-file=a_b\r\n"))
	for line, want := range map[string]string{
		"compile m.onnx --iree-a=1,2 --iree-b --other-flag=x_y": "--iree-a=1,2 --iree-b --other-flag=x_y",
		"compile m.onnx --flagfile=" + flags:                    "--iree-from-file=a_b",
		"compile m.onnx --device=gfx1100 --no_cache":            "--iree-rocm-target=gfx1100",
		"benchmark m.onnx --iree-c --benchmark_list_tests":      "--iree-c",
	} {
		w.run(line).expect(0)
		if runs := w.Runs(); !strings.Contains(runs[len(runs)-1], want) {
			t.Errorf("%s ran the compiler with %s", line, runs[len(runs)-1])
		}
	}
	w.run("compile m.onnx --shpe=n=1").expect(1, "did you mean --shape?")
	w.run("compile m.onnx --iree-opt-level O3").expect(1, `"O3"`, "--name=value")
	w.run("compile m.onnx --device=arm46").expect(1, "local-task", `did you mean "arm64"`)
	w.run("compile").expect(1, "no model")
}

func TestCompilingForVulkanNeedsNoDevice(t *testing.T) {
	w := newWorkshop(t, doubles)
	w.run("compile m.onnx --device=vulkan --set=devices.vulkan.options.library_path=" + t.TempDir()).expect(0)
	if runs := w.Runs(); len(runs) != 1 || !strings.Contains(runs[0], "vulkan-spirv-fb") {
		t.Errorf("the compiler ran with %q", runs)
	}
}

func TestStaticInspectionCompilesNothing(t *testing.T) {
	w := newWorkshop(t, "compile() { sleep 600; }")
	w.run("inspect m.onnx --static").expect(1, "INVALID_ARGUMENT", "--static")
	if runs := w.Runs(); len(runs) != 0 {
		t.Errorf("the compiler ran with %q", runs)
	}
}

func TestTheTimeoutCoversCompiling(t *testing.T) {
	w := newWorkshop(t, "compile() { sleep 600; }")
	for _, command := range []string{"run", "benchmark", "check", "inspect", "compile"} {
		o := w.run(command + " m.onnx --timeout=100ms")
		if !strings.Contains(o.stderr, "while compiling") {
			o = w.run(command + " m.onnx --timeout=5s") // On a busy machine, the device may not have started.
		}
		o.expect(1, "DEADLINE_EXCEEDED", "while compiling")
	}
}

func TestWithNoCompilerTheErrorGivesTheCommand(t *testing.T) {
	parallel(t)
	ireerun(t, cases+"double4.mlir").expect(1, "FAILED_PRECONDITION", "run: ireerun compile --install")
}

func TestTuneKeepsARecipeThatWorks(t *testing.T) {
	w := newWorkshop(t, "compile() { has opt-level && fail 'error: too large'; "+testcompiler.Emit("../testdata/cases/double4.vmfb")+"; }")
	w.run("compile m.onnx --tune").expect(0, "RECIPE", "too large", "1.00   kept", "with the recipe plain")
	w.run("compile m.onnx --tune --input=5xf32").expect(1, "INVALID_ARGUMENT", "5xf32")
}

func TestAKilledCommandTakesItsCompilerAlongAndSpoilsNoCache(t *testing.T) {
	w := newWorkshop(t, "compile() { [ -e began ] || { touch began; sleep 600; }; "+testcompiler.Emit("../testdata/cases/double4.vmfb")+"; }")
	await := func(what string, holds func() bool) {
		for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("still waiting for " + what)
			}
		}
	}
	p := w.prepare("compile m.onnx")
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	await("the compiler to begin", func() bool {
		_, err := os.Stat(filepath.Join(w.folder, "began"))
		return err == nil
	})
	if err := p.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	await("the compiler to end", func() bool { return len(p.family()) == 0 })
	p.finish()
	w.run("m.onnx --input=1,2,3,4").expect(0, "4xf32=2 4 6 8")
}
