package e2e

import (
	"bytes"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// want is a case's `want` header as something to check.
type want struct {
	status int
	texts  []string
	// endless marks a case that only a timeout ends.
	endless bool
}

func succeeds(texts ...string) want { return want{texts: texts} }
func fails(texts ...string) want    { return want{status: 1, texts: texts} }
func timesOut(texts ...string) want {
	return want{status: 1, texts: append(texts, "DEADLINE_EXCEEDED"), endless: true}
}

var wants = map[string]want{
	"async_awaits_own_signal": fails("DEADLOCK", "main", "hal.fence.await"),
	"async_chain_fence_fail":  fails("DATA_LOSS", "hal.fence.fail"), // See TestErrorsAreLocated.
	"async_chain_ok":          succeeds("2x3xf32=[8 16 24][32 40 48]\n"),
	"async_forgets_signal":    fails("main", "returned", "signal fence"),
	"bare_scalars":            succeeds("\nf32=2.5\n", "\ni1=01\n", ": f32=4\n"), // Stock IREE prints a true i1 as 01.
	"bf16_npy":                succeeds("4xbf16=2 4 6 8\n"),
	"div_zero_kernel":         succeeds("3xi32=4 ", " 2\n"),
	"div_zero_vm":             fails("division by zero", "main", "div_zero_vm.mlir:7"),
	"double4":                 succeeds("4xf32=2 4 6 8\n"),
	"empty_input":             succeeds("0xf32=\n"),
	"fence_unsignalled":       fails("DEADLOCK", "main", "hal.fence.await", "fence_unsignalled.mlir:"),
	"i4_text":                 succeeds("4xi32=1 2 3 4\n"),
	"import_signature":        fails("hal.devices.count", "i64", "i32", "version"),
	"kernel_loop_forever":     timesOut("collatz"),
	"kernel_missing_import":   fails("vendor_scale", `executable "kernels"`, "--executable_plugin"),
	"lookup_far":              fails("SIGSEGV", "0x", "main_dispatch_0", "workgroup"),
	"lookup_near":             succeeds("2xi32=20 "),
	"missing_parameters":      fails("net", "bias", "16 bytes", "--parameters"),
	"npy_forms":               succeeds("2x3xf32=[2 4 6][8 10 12]\n"),
	"oom_result":              fails("RESOURCE_EXHAUSTED", "1099511627776", "local-", "limit", "main"), // See TestErrorsAreLocated.
	"raw_is_npy":              succeeds("4xf32=2 4 6 8\n"),
	"stack_1mib":              succeeds("1xi32=77\n"),
	"static_library":          fails("INCOMPATIBLE", "static library", "without --iree-llvmcpu-link-static"),
	"static_library_inline":   fails("INCOMPATIBLE", "static library", "without --iree-llvmcpu-link-static"),
	"tall_grid":               succeeds("i32=75599\n"),
	"two_devices":             succeeds("4xf32=4 16 36 64\n"),
	"vm_loop_forever":         timesOut("main", "vm_loop_forever.mlir:"),
	"vm_recursion":            fails("RESOURCE_EXHAUSTED", "stack overflow", "main"),
	"vmvx_kernel_error":       fails("OUT_OF_RANGE", "main_dispatch_0", "workgroup", "160", "20"),
	"vmvx_matmul_f32":         succeeds("[SUCCESS]"),
	"vmvx_matmul_i8":          succeeds("[SUCCESS]"),
	"wrong_architecture":      fails("INCOMPATIBLE", "embedded-elf-arm_64", "--iree-llvmcpu-target-triple=x86_64-unknown-linux-gnu"),
	"wrong_cpu":               fails("SIGILL", "main_dispatch_0", "another CPU", "--iree-llvmcpu-target-cpu"),
	"wrong_device":            fails("hip", "gfx1100", "--device", "--iree-hal-target-device"),
}

func (w want) run(t *testing.T, line, module string) outcome {
	t.Helper()
	if !w.endless {
		return ireerun(t, line, "--module="+module)
	}
	if o := ireerun(t, line+" --timeout=300ms", "--module="+module); len(o.lacks(w.texts)) == 0 {
		return o
	}
	return ireerun(t, line+" --timeout=5s", "--module="+module) // On a busy machine, the loop may not have been reached.
}

func TestCases(t *testing.T) {
	parallel(t)
	for _, name := range sources(t, cases) {
		onEachDriver(t, name, func(t *testing.T, driver string) {
			w, known := wants[name]
			switch {
			case name == "layer_norm_hip":
				t.Skip("it needs a GPU, or the stand-in for one in the hip driver's own tests")
			case !known:
				t.Fatal("the case has no entry in wants")
			}
			module := cases + name + ".vmfb"
			if name == "wrong_cpu" {
				module = withIllegalInstruction(t, module)
			}
			o := w.run(t, header(t, cases+name+".mlir", "run")+" --device="+driver, module)
			o.expect(w.status, w.texts...)
			if strings.Count(o.stderr, "\n") > 12 {
				t.Errorf("the error is not short:\n%s", o.stderr)
			}
		})
	}
}

// withIllegalInstruction turns a module's FMA4 instruction into one that no processor has.
// Some from AMD run FMA4 although they do not advertise it.
func withIllegalInstruction(t *testing.T, module string) string {
	t.Helper()
	vfmaddps, ud2 := []byte{0xC4, 0xE3, 0x79, 0x68}, []byte{0x0F, 0x0B, 0x90, 0x90}
	return writeFile(t, "illegal.vmfb", bytes.Replace(readFile(t, module), vfmaddps, ud2, 1))
}

// The files of async_chain_fence_fail and oom_result lack the function name and the line that their headers ask for.
func TestErrorsAreLocated(t *testing.T) {
	parallel(t)
	onEachDriver(t, "located", func(t *testing.T, driver string) {
		located := "--module=" + features + "located.vmfb --device=" + driver
		ireerun(t, located+" --function=fenced").expect(1, "DATA_LOSS", "hal.fence.fail", "broken_step at located.mlir:12")
		ireerun(t, located+" --function=allocate --input=1099511627776").expect(1, "RESOURCE_EXHAUSTED", "allocate at located.mlir:6")
	})
}

func TestOneDeviceForTwo(t *testing.T) {
	parallel(t)
	ireerun(t, "--module=../two_devices.vmfb --input=4xf32 --device=local-sync").expect(1, "back", "--device")
}

func TestGridFiles(t *testing.T) {
	parallel(t)
	misfits := map[string][]string{
		"grid_3x2.npy": {"input 0", "grid_3x2.npy", "2x3xf32", "3x2xf32"},
		"grid_cut.npy": {"input 0", "grid_cut.npy", "24 bytes", "20"},
	}
	files, _ := filepath.Glob(inputs + "/grid*")
	if len(files) < 16 {
		t.Fatalf("found only %v", files)
	}
	for _, file := range files {
		name := filepath.Base(file)
		o := ireerun(t, "--module=../npy_forms.vmfb --function=main --input=@"+name)
		if texts, ok := misfits[name]; ok {
			o.expect(1, texts...)
		} else {
			o.prints("2x3xf32=[2 4 6][8 10 12]")
		}
	}
}

func TestReleases(t *testing.T) {
	parallel(t)
	for _, name := range sources(t, releases) {
		source := releases + name + ".mlir"
		for release := range strings.FieldsSeq(header(t, source, "release")) {
			onEachDriver(t, name+"-"+release, func(t *testing.T, driver string) {
				ireerun(t, header(t, source, "run"), "--module="+releases+name+"-"+release+".vmfb", "--device="+driver).
					prints(strings.Split(header(t, source, "want"), " and ")...)
			})
		}
	}
}

func TestFeatures(t *testing.T) {
	parallel(t)
	for _, name := range sources(t, features) {
		source := features + name + ".mlir"
		line := header(t, source, "run")
		if line == "" {
			continue // It has tests of its own.
		}
		if strings.Contains(header(t, source, "compile"), "link-embedded=false") && runtime.GOOS != "linux" {
			continue // Its kernels are a library for Linux.
		}
		if !strings.Contains(line, "--module") {
			line += " --module=" + name + ".vmfb"
		}
		onEachDriver(t, name, func(t *testing.T, driver string) {
			p := prepare(t, "ireerun", append(words(line), "--device="+driver)...)
			p.Dir = filepath.Join(inputs, features)
			p.finish().prints(header(t, source, "want"))
		})
	}
}

func TestParameterFormats(t *testing.T) {
	parallel(t)
	for _, file := range []string{"net.irpa", "net.safetensors", "net.gguf"} {
		onEachDriver(t, file, func(t *testing.T, driver string) {
			run := func(module string, flags ...string) outcome {
				return ireerun(t, "--input='4xf32=1 2 3 4' --device="+driver+" --module="+features+"parameters_"+module+".vmfb", flags...)
			}
			run("load", "--parameters=net="+file).prints("4xf32=12 26 42 60")
			writable := writeFile(t, file, readFile(t, file))
			run("scatter", "--parameters=net="+writable).expect(1, "bias")
			run("gather", "--parameters=net="+writable).prints("4xf32=12 26 42 60")
			run("scatter", "--writable_parameters=net="+writable).expect(0)
			run("gather", "--parameters=net="+writable).prints("4xf32=3 8 15 24")
		})
	}
}

func TestWhatIsLeftOutIsRefusedByName(t *testing.T) {
	parallel(t)
	ireerun(t, "--module="+features+"collective.vmfb").expect(1, "UNIMPLEMENTED", "collective")
	ireerun(t, "--module=custom.so --module=../double4.vmfb").expect(1, "UNIMPLEMENTED", "custom.so is a native module")
	ireerun(t, "--module=../double4.vmfb --input=4xf32 --device=vulkan").expect(1, "vulkan")
}
