package compile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
)

// crashIn is a model whose import crashes in the forms that match a shell pattern.
func crashIn(forms string) string {
	return `import() { case $form in ` + forms + `) echo '{"error": "KeyError", "crashed": true}' >"$folder/report.json" ;; esac; }; `
}

func TestRecipesFallBackInOrder(t *testing.T) {
	c := setUp(t)
	refusesTiling := "compile() { has data-tiling && fail 'error: no'; " + emit + "; }"
	refusesLevels := "compile() { has opt-level && kill -SEGV $$; " + emit + "; }"
	for _, test := range []struct{ model, target, script, want string }{
		{"m.onnx", "x86-64-v3", works, "offered"},
		{"m.onnx", "x86-64-v3", refusesTiling, "offered-untiled"},
		{"m.onnx", "x86-64-v3", crashIn("offered") + works, "tiled"},
		{"m.onnx", "x86-64-v3", crashIn("offered") + refusesTiling, "untiled"},
		{"m.onnx", "x86-64-v3", crashIn("offered|cpu") + works, "generic"},
		{"m.onnx", "x86-64-v3", refusesLevels, "plain"},
		{"m.onnx", "aarch64", works, "tiled"},
		{"m.pt2", "x86-64-v3", works, "offered"},
		{"m.pt2", "x86-64-v3", crashIn("offered") + works, "tiled"},
		// A program is imported only once for all the forms that offer nothing.
		{"m.pt2", "x86-64-v3", crashIn("generic|upgraded") + refusesLevels, "plain"},
		{"m.mlir", "x86-64-v3", works, "tiled"},
	} {
		output := filepath.Join(t.TempDir(), "m.vmfb")
		got, err := compile.File(t.Context(), c.Model(test.model, test.script), output, compile.Options{Target: test.target})
		if err != nil || got != test.want {
			t.Errorf("%s for %s: got %q, %v; want %q", test.model, test.target, got, err, test.want)
		}
	}
}

func TestAFlagThatAnOlderCompilerLacksIsLeftOut(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", `compile() {
  has opt-level && fail "iree-compile: Unknown command line argument '--iree-opt-level=O1'."
  `+emit+"; }")
	compiled(t, model, compile.Options{Recipe: "tiled"})
	fails(t, model, compile.Options{Flags: []string{"--iree-opt-level=O1"}}, core.ErrInvalidArgument, "has the flag --iree-opt-level=O1")
}

func TestTargetsAndFlags(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.mlir", works)
	for _, test := range []struct {
		options       compile.Options
		want, without string
	}{
		{compile.Options{}, "target-cpu=host", "triple"},
		{compile.Options{Target: "X86_64_V3"}, "target-cpu=x86-64-v3 --iree-llvmcpu-target-triple=x86_64", "host"},
		{compile.Options{Target: "aarch64"}, "triple=aarch64", "host"},
		{compile.Options{Target: "vmvx"}, "backends=vmvx", "tiling"},
		{compile.Options{Target: "vulkan"}, "int64", "llvm"},
		{compile.Options{Target: "vulkan", Flags: []string{"--iree-vulkan-target=ampere"}}, "device=vulkan", "portable"},
		{compile.Options{Target: "vulkan", Flags: []string{"--iree-vulkan-dispatch-abi=bda"}}, "bda-v1", "spirv-fb"},
		{compile.Options{Target: "vulkan", Flags: []string{"--iree-vulkan-dispatch-abi=all"}}, ">, #hal.executable", "llvm"},
		{compile.Options{Target: "gfx90a"}, "device=hip --iree-rocm-target=gfx90a", "llvm"},
		{compile.Options{Target: "sm_90"}, "device=cuda --iree-cuda-target=sm_89", "llvm"},
		{compile.Options{Flags: []string{"-iree-opt-level=O3"}}, "-iree-opt-level=O3", "O1"},
		{compile.Options{Flags: []string{"--iree-hal-target-device=vulkan"}}, "vulkan", "llvm"},
		{compile.Options{Flags: []string{"--iree-hal-target-backends=llvm-cpu"}}, "target-cpu=host --iree-opt-level", "target-device"},
		{compile.Options{Target: "arm64", Flags: []string{"--iree-hal-target-device=local"}}, "tiling", "host"},
		{compile.Options{Flags: []string{"--iree-x=$(false) `false` 'a b'"}}, "--iree-x=$(false) `false` 'a b'", "\x00"},
	} {
		compiled(t, model, test.options)
		runs := c.Runs()
		if got := runs[len(runs)-1]; !strings.Contains(got, test.want) || strings.Contains(got, test.without) {
			t.Errorf("got %s\nwant %s, without %s", got, test.want, test.without)
		}
	}
}

func TestGPUsThatTheCompilerLacks(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.mlir", `has sm_89 || has sm_90 && fail "m.mlir:2:8: error: missing GPU target in #hal.executable.target"
has gfx && fail "<unknown>:0: error: Unknown ROCM target"
`+works)
	compiled(t, model, compile.Options{Target: "sm_90"})
	if runs := c.Runs(); len(runs) != 2 || !strings.Contains(runs[1], "--iree-cuda-target=sm_86") {
		t.Errorf("a compiler without sm_89 was run with %q", runs)
	}
	for want, options := range map[string]compile.Options{
		"compile with --device=sm_89":     {Flags: []string{"--iree-hal-target-device=cuda", "--iree-cuda-target=sm_90"}},
		"HSA_OVERRIDE_GFX_VERSION=11.5.0": {Target: "gfx1152"},
		"whose code runs on gfx906":       {Target: "gfx906"},
		"use compiler 3.14":               {Target: "gfx950"},
	} {
		fails(t, model, options, core.ErrInvalidArgument, want)
	}
}

func TestAnOlderCompilerGetsItsOwnVulkanTarget(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.mlir", `has portable && fail "m.mlir:0:0: error: failed to parse target spec prefix"
`+works)
	compiled(t, model, compile.Options{Target: "vulkan"})
	if runs := c.Runs(); len(runs) != 2 || !strings.Contains(runs[1], "--iree-hal-target-device=vulkan") {
		t.Errorf("the compiler was run with %q", runs)
	}
}

func TestBadRequestsRunNoCompiler(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.mlir", works)
	for want, options := range map[string]compile.Options{
		`did you mean "x86-64-v3"`: {Target: "x86-64v3"},
		"older than sm_60":         {Target: "sm_35"},
		`did you mean "tiled"`:     {Recipe: "tilde"},
		"for .onnx and .pt2":       {Shapes: []string{"n=1"}},
		"is not a flag":            {Flags: []string{"O3"}},
		"cannot be passed on":      {Flags: []string{"--compile-to=flow"}},
		"choose a CPU":             {Target: "gfx942", Flags: []string{"--iree-hal-target-backends=llvm-cpu"}},
		"choose a device too":      {Target: "arm64", Flags: []string{"--iree-hal-target-device=hip"}},
		"is not needed":            {Flags: []string{"--opset-version=17"}},
		"cannot be negative":       {Timeout: -1},
	} {
		fails(t, model, options, core.ErrInvalidArgument, want)
	}
	fails(t, "m.tflite", compile.Options{}, core.ErrInvalidArgument, "must end in .onnx")
	fails(t, "missing.onnx", compile.Options{}, core.ErrNotFound, "missing.onnx")
	folder := filepath.Join(t.TempDir(), "folder.onnx")
	check(t, os.Mkdir(folder, 0o700))
	fails(t, folder, compile.Options{}, core.ErrInvalidArgument, "not a file")
	refused := c.Model("m.onnx", `import() { echo '{"error": "it is \u001b[31mdamaged"}' >"$folder/report.json"; }`)
	fails(t, refused, compile.Options{}, core.ErrInvalidArgument, "it is  [31mdamaged")
	expectRuns(t, c, 0)
}

func TestFailuresAreCutDownToTheirCause(t *testing.T) {
	c := setUp(t)
	const (
		illegal = `<unknown>:0: error: loc("/layer.0/\C3\A9"): failed to legalize operation 'torch.operator' that was explicitly ` +
			`marked illegal: %1 = "torch.operator"(%0) <{name = "onnx.Frob"}> : (!torch.vtensor<[?,3],f32>) -> !torch.vtensor<[?],f32>`
		fused = `<unknown>:0: error: loc(fused["other", "/layer.0/\C3\A9"]): 'func.func' op exceeded stack allocation limit`
	)
	for _, test := range []struct {
		output string
		kind   error
		want   []string
	}{
		{illegal, core.ErrUnimplemented, []string{`the operator Frob on ?x3xf32, at the node "/layer.0/é"`, "--shape"}},
		{fused, core.ErrUnimplemented, []string{`the operator Frob, at the node "/layer.0/é": 'func.func' op exceeded`}},
		{"iree-lld: error: undefined symbol: cos", core.ErrUnimplemented, []string{"cos", "--iree-input-demote-f64-to-f32"}},
		{"LLVM ERROR: out of memory", core.ErrOutOfMemory, []string{"compile.memory_limit"}},
		{"iree-compile: for the --iree-x option: bad", core.ErrInvalidArgument, []string{"for the --iree-x option: bad"}},
		{"odd words", core.ErrInternal, []string{"--verbose"}},
	} {
		t.Setenv("OUTPUT", test.output)
		model := c.Model("m.onnx", `compile() { printf '%s\n' "$OUTPUT"; yes dump | head -c 1000000; exit 1; }`)
		fails(t, model, compile.Options{}, test.kind, test.want...)
	}
	t.Setenv("OUTPUT", "m.mlir:3:7: error: expected ':'")
	fails(t, c.Model("m.mlir", `compile() { fail "$OUTPUT"; }`), compile.Options{}, core.ErrInvalidArgument, "m.mlir:3:7: expected ':'")
	fails(t, c.Model("m.onnx", "compile() { kill -SEGV $$; }"), compile.Options{}, core.ErrInternal, "crashed", "segmentation")
	fails(t, c.Model("m.onnx", "compile() { kill -KILL $$; }"), compile.Options{}, core.ErrOutOfMemory, "was killed")
	fails(t, c.Model("m.onnx", "import() { echo Oops; exit 3; }"), compile.Options{}, core.ErrInternal, "the importer failed: Oops")
}

func TestAnEmptyProgramIsRefusedWithNoFallback(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.mlir", "compile() { fail 'm.mlir:0:0: error: outer module does not contain a vm.module op'; }")
	fails(t, model, compile.Options{}, core.ErrInvalidArgument, "it is empty")
	expectRuns(t, c, 1)
}

func TestTheCompilerRunsUnderItsLimits(t *testing.T) {
	c := setUp(t)
	model := c.Model("m.onnx", `compile() { fail "error: the limit is $(ulimit -d)."; }`)
	fails(t, model, compile.Options{MemoryLimit: 64 << 20}, core.ErrInternal, "the limit is 65536.")

	pids := filepath.Join(t.TempDir(), "pids")
	model = c.Model("m.mlir", "compile() { sleep 600 & echo $! >>"+pids+"; wait; }")
	var children []string
	for limit := 300 * time.Millisecond; len(children) == 0; limit *= 2 { // The limit can end the shell before it has a child.
		if limit > 20*time.Second {
			t.Fatal("the compiler started no child")
		}
		fails(t, model, compile.Options{Timeout: limit}, core.ErrDeadlineExceeded, limit.String(), "compile.timeout")
		text, _ := os.ReadFile(pids)
		children = strings.Fields(string(text))
	}
	for _, pid := range children {
		// A process that was killed ends only when it next runs.
		for deadline := time.Now().Add(20 * time.Second); runsSleep(pid); time.Sleep(2 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the compiler's child %s lives on", pid)
			}
		}
	}
}

func runsSleep(pid string) bool {
	line, _ := os.ReadFile("/proc/" + pid + "/cmdline")
	return strings.HasPrefix(string(line), "sleep")
}
