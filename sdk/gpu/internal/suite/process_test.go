//go:build large && linux

package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/gputest"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/sdk/conformance"
	"github.com/ireerun/ireerun/sdk/gpu"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// These tests go through core and the real plugin processes.

var buildPrograms = sync.OnceValue(func() string {
	must(output("go", "build", "-o", built, root+"/cmd/ireerun", root+"/plugins/hip/ireerun-driver-hip", root+"/plugins/cuda/ireerun-driver-cuda"))
	return built
})

func (m *machine) config(paths ...string) core.Config {
	config := core.Config{PluginDirs: []string{buildPrograms()}}
	for _, path := range paths {
		config.Devices = append(config.Devices, core.DeviceConfig{Driver: m.Name + "://" + path, Options: map[string]string{"library_path": m.folder}})
	}
	return config
}

// load opens the GPUs and loads a test module.
func (m *machine) load(name string, gpus []string, options ...core.LoadOption) *core.Module {
	runtime := must(core.Open(m.t.Context(), m.config(gpus...)))
	m.t.Cleanup(func() { check(runtime.Close()) })
	return must(runtime.Load(m.t.Context(), gputest.Path(name+".vmfb"), options...))
}

var secondGPU = []string{"1"}

func numbers(ctx context.Context, module *core.Module, args ...any) ([]int32, error) {
	results, err := module.Call(ctx, "main", args...)
	if err != nil {
		return nil, err
	}
	defer results.Close()
	return core.Read[int32](ctx, results.Tensor(0))
}

func wantNumbers(t *testing.T, module *core.Module, want []int32, args ...any) {
	t.Helper()
	if got, err := numbers(t.Context(), module, args...); !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

var oneToFour = []int32{1, 2, 3, 4}

func wantAddToWork(t *testing.T, module *core.Module) {
	t.Helper()
	wantNumbers(t, module, []int32{11, 12, 13, 14}, oneToFour, 10)
}

// command runs ireerun, and returns all that it printed and its exit status.
func (m *machine) command(args ...string) (string, int) {
	program := filepath.Join(buildPrograms(), "ireerun") // With a cold cache, this takes longer than the limit below.
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append(os.Environ(), "IREE_"+strings.ToUpper(m.Name)+"_DYLIB_PATH="+m.folder)
	out, _ := command.CombinedOutput()
	m.t.Logf("%s", out)
	return string(out), command.ProcessState.ExitCode()
}

func (m *machine) wantCommand(status int, args []string, parts ...string) {
	m.t.Helper()
	out, got := m.command(args...)
	if got != status {
		m.t.Errorf("%q ended with %d, want %d", args, got, status)
	}
	wantText(m.t, out, parts...)
}

func moduleFlag(name string) string { return "--module=" + gputest.Path(name+".vmfb") }

func TestRunningModules(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		for _, name := range []string{"add", "add_bare"} {
			m.wantCommand(0, []string{"run", moduleFlag(name), "--device=" + v.Name, "--input=4xi32=1 2 3 4", "--input=-1"}, "4xi32=0 1 2 3")
		}
		m.wantCommand(0, []string{"benchmark", moduleFlag("add"), "--function=main", "--device=" + v.Name + "://1",
			"--input=4xi32=1", "--input=1", "--benchmark_min_time=0.01s"}, "BM_main")
		m.wantCommand(0, []string{"run", "--list_devices=" + v.Name}, v.Name+"://GPU-b0b1b2b3-")
	})
}

func TestListingsMakeNoContext(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		m.wantCommand(0, []string{"--list_drivers"}, v.Name+": "+v.Maker)
		m.wantCommand(0, []string{"--list_devices=local-task"}, "local-task://")
		if calls := m.trace("call"); len(calls) > 0 {
			t.Errorf("a listing that needs no GPU made the calls %q", calls)
		}
		m.wantCommand(0, []string{"--list_devices"}, v.Name+"://GPU-b0b1b2b3-")
		m.wantCommand(0, []string{"--dump_devices=" + v.Name}, "Mock GPU 1")
		if made := m.trace("make"); len(made) > 0 {
			t.Errorf("a listing opened the GPU: %q", made)
		}
		v.newMachine(t, "gpus 0").wantCommand(0, []string{"--list_devices=" + v.Name, "--" + v.Name + "_dylib_path=" + m.folder}, "://GPU-")
	})
}

func TestALibraryThatIsSlowToStart(t *testing.T) {
	cuda := vendors[1]
	cuda.newMachine(t, "init_seconds 6").wantCommand(0, []string{"--list_devices"}, "cuda://GPU-b0b1b2b3-")

	stuck := cuda.newMachine(t, "init_seconds 1000")
	const limit = "--set=devices.cuda.start_timeout=1s"
	stuck.wantCommand(0, []string{"--list_devices", limit}, "local-task://", "cuda lists no device", "no answer within 1s")
	stuck.wantCommand(1, []string{"--list_devices=cuda", limit}, "no answer within 1s", "raise the start_timeout")
}

func TestNoLibraryOrNoGPU(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m, empty := v.newMachine(t, "gpus 0"), t.TempDir()
		run := []string{"run", moduleFlag("add"), "--device=" + v.Name, "--input=4xi32=1", "--input=1"}
		flag, variable := "--"+v.Name+"_dylib_path", "IREE_"+strings.ToUpper(v.Name)+"_DYLIB_PATH"
		m.wantCommand(1, run, "UNAVAILABLE", "no "+v.Maker+" GPU was found by "+m.folder, flag, variable)
		m.wantCommand(1, append(run, flag+"="+empty), "UNAVAILABLE", "library was not found", empty, flag, variable)
		m.wantCommand(0, append(run, flag+"="+empty, flag+"=file:"+filepath.Join(v.newMachine(t).folder, v.Libraries[0])), "4xi32=2 2 2 2")
		m.wantCommand(0, []string{"run", "--module=" + root + "/testdata/cases/double4.vmfb", "--input=4xf32=1"}, "4xf32=2 2 2 2")
	})
}

func TestAModuleForAnotherChip(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		v.newMachine(t, fmt.Sprint("chip ", v.otherChip)).wantCommand(1,
			[]string{"run", moduleFlag("add"), "--device=" + v.Name, "--input=4xi32=1", "--input=1"}, "INCOMPATIBLE", v.compiledFor, v.otherName)
	})
}

func TestTallGridsAreRefusedBeforeLaunch(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		cases := map[string][]string{
			"tall_grid": {"mark_rows", moduleFlag("tall_grid"), "--function=main"},
			"indirect":  {"mark_rows", moduleFlag("by_hand"), "--function=indirect", "--input=3xi32=1 75600 1"},
		}
		if v.Name == "hip" {
			cases["layer_norm_hip"] = []string{"dispatch_2_elementwise_transpose_75600x5120_bf16",
				"--module=" + root + "/testdata/cases/layer_norm_hip.vmfb", "--function=main", "--input=1x5120x75600xbf16=1"}
		}
		for name, c := range cases {
			for _, verb := range []string{"run", "benchmark"} {
				t.Run(name+"/"+verb, func(t *testing.T) {
					m := v.newMachine(t, "hollow "+map[bool]string{false: "0", true: "1"}[name == "layer_norm_hip"])
					out, status := m.command(append([]string{verb, "--device=" + v.Name}, c[1:]...)...)
					wantText(t, out, c[0], "75600 workgroups", " Y", "65535")
					if launches := strings.Join(m.trace("launch"), "\n"); status <= 0 || strings.Contains(launches, c[0]) {
						t.Errorf("the exit status is %d, after the launches %q", status, launches)
					}
				})
			}
		}
	})
}

func TestIndirectGrids(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		module := m.load("by_hand", secondGPU)
		for grid, want := range map[[3]int32]int32{{1, 65535, 1}: 65534, {1, 0, 1}: -1, {0, 1, 1}: -1} {
			if got := must(module.Call(t.Context(), "indirect", core.ArrayOf(grid[:])))[0]; got != want {
				t.Errorf("the grid %v gives %v, want %d", grid, got, want)
			}
		}
		if launches := m.trace("launch"); len(launches) != 1 {
			t.Errorf("an empty grid was launched: %q", launches)
		}
	})
}

func TestABindingPast4GiB(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		for _, offset := range []int64{3096878592, 1<<32 + 4096} {
			m := v.newMachine(t) // Only the pages that it touches take memory.
			got := must(m.load("by_hand", secondGPU).Call(t.Context(), "far", core.ArrayOf([]int32{1, 1000, 1}), int64(4645317888), offset))
			if got[0] != int32(999) {
				t.Errorf("got %v", got)
			}
			wantText(t, m.trace("launch")[0], fmt.Sprint("args +", offset))
		}
	})
}

func TestResultsStayOnTheDevice(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		module := m.load("add", secondGPU)
		results := must(module.Call(t.Context(), "main", oneToFour, 1))
		uploads := len(m.trace("upload"))
		for range 100 {
			next := must(module.Call(t.Context(), "main", results[0], 1))
			results.Close()
			results = next
		}
		if len(m.trace("download")) != 0 || len(m.trace("upload")) != uploads || m.calls(v.Symbols.MemAlloc) > 2 {
			t.Errorf("a chain of calls copied, or did not reuse memory: %q", slices.Concat(m.trace("download"), m.trace("upload"), m.trace("make memory")))
		}
		if got := must(core.Read[int32](t.Context(), results.Tensor(0))); !slices.Equal(got, []int32{102, 103, 104, 105}) {
			t.Errorf("got %v", got)
		}
		wantText(t, m.trace("upload")[0], "pinned=1")
		wantText(t, m.trace("download")[0], "pinned=1")
	})
}

func TestAnInputIsOnlyUploaded(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		m.wantCommand(0, []string{"run", moduleFlag("add"), "--device=" + v.Name, "--input=4xi32=1 2 3 4", "--input=1"}, "4xi32=2 3 4 5")
		if up, down := m.trace("upload"), m.trace("download"); len(up) != 1 || len(down) != 1 {
			t.Errorf("one input and one result took the copies %q and %q", up, down)
		}
	})
}

func TestParametersAreUploadedOnce(t *testing.T) {
	const header = `{"bias":{"dtype":"I32","shape":[4],"data_offsets":[0,16]}}`
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		m.write("net.safetensors", string(rune(len(header)))+"\x00\x00\x00\x00\x00\x00\x00"+header+"\x05\x00\x00\x00\x06\x00\x00\x00\x07\x00\x00\x00\x08\x00\x00\x00")
		module := m.load("weights", secondGPU, core.WithParameters("net", filepath.Join(m.folder, "net.safetensors")))
		for i := range int32(3) {
			wantNumbers(t, module, []int32{5 + i, 6 + i, 7 + i, 8 + i}, i)
		}
		if uploads := m.trace("upload"); len(uploads) != 1 {
			t.Errorf("got %q", uploads)
		}
		m.failOnce("kernel", illegalAddress)
		_, err := numbers(t.Context(), module, 0)
		wantError(t, err, hal.DeviceLost)
		wantNumbers(t, module, []int32{5, 6, 7, 8}, 0)
	})
}

func TestTwoGPUs(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		wantNumbers(t, m.load("two_gpus", []string{"GPU-b0b1b2b3-b4b5-b6b7-b8b9-babbbcbdbebf", "0"}), []int32{21, 22, 23, 24}, oneToFour, 10)
		if launches := m.trace("launch"); len(launches) != 2 || !strings.Contains(launches[0], "gpu=1") || !strings.Contains(launches[1], "gpu=0") {
			t.Errorf("got %q", launches)
		}
	})
}

func TestAListOfGPUs(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		args := []string{"run", "--device=" + v.Name + "://1,0", "--input=4xi32=1 2 3 4", "--input=10"}
		m.wantCommand(0, append(args, moduleFlag("two_gpus")), "4xi32=21 22 23 24")
		if launches := m.trace("launch"); len(launches) != 2 || !strings.Contains(launches[0], "gpu=1") || !strings.Contains(launches[1], "gpu=0") {
			t.Errorf("got %q", launches)
		}
		m.wantCommand(0, append(args, moduleFlag("add")), "4xi32=11 12 13 14", "one device for each GPU")

		_, err := core.Open(t.Context(), m.config("0,1"))
		wantError(t, err, hal.InvalidArgument, "a device is one GPU", v.Name+"://0 and "+v.Name+"://1")
	})
}

// Core only logs a failure to release something. The driver's own tests cover those calls.
func TestFailuresReachTheCaller(t *testing.T) {
	codes := map[gpu.Result]hal.Code{abi.OutOfMemory: hal.ResourceExhausted, madeUp: codeUnknown, abi.NotSupported: hal.Unimplemented}
	unreached := slices.Concat(afterFailure, releasing)
	eachVendor(t, func(t *testing.T, v vendor) {
		for call, symbol := range v.symbols() {
			if slices.Contains(unreached, call) {
				continue
			}
			for result, code := range codes {
				t.Run(fmt.Sprint(symbol, "=", result), func(t *testing.T) {
					m := v.newMachine(t)
					m.failAlways(symbol, result)
					err := m.tryEverything(call)
					if isTolerated(call, result) {
						check(err)
						return
					}
					wantError(t, err, code, symbol+" failed with", fmt.Sprint(result))
					if call == "LaunchKernel" {
						wantText(t, err.Error(), "dispatch add")
					}
				})
			}
		}
	})
}

// tryEverything stops at the first error.
func (m *machine) tryEverything(failing string) error {
	ctx, config := m.t.Context(), m.config("0")
	config.Devices[0].Options["spin"] = "1s"
	if failing == "EventSynchronize" {
		config.Devices[0].Options["spin"] = "0s"
	}
	runtime, err := core.Open(ctx, config)
	if err != nil {
		return err
	}
	defer runtime.Close()
	module, err := runtime.Load(ctx, gputest.Path("add.vmfb"))
	if err != nil {
		return err
	}
	if got, err := numbers(ctx, module, oneToFour, 1); !slices.Equal(got, []int32{2, 3, 4, 5}) {
		return fmt.Errorf("got %v: %w", got, err)
	}
	if _, err := runtime.Load(ctx, gputest.Path("reduce.vmfb")); err != nil {
		return err
	}
	module, err = runtime.Load(ctx, gputest.Path("transfers.vmfb"))
	if err != nil {
		return err
	}
	_, err = module.Call(ctx, "main", oneToFour)
	return err
}

func TestAFullGPUIsUsableAfterwards(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		module := m.load("add", secondGPU)
		m.failAlways(v.Symbols.MemAlloc, abi.OutOfMemory)
		_, err := module.Device().NewTensor(t.Context(), core.I32, 1<<28)
		wantError(t, err, hal.ResourceExhausted, "1.0 GiB", " free of 64 GiB")
		m.write("fault", "")
		wantAddToWork(t, module)
		if starts := m.calls(v.Symbols.Init); starts != 1 {
			t.Errorf("the plugin started %d times", starts)
		}
	})
}

func TestAStickyFaultRestartsThePlugin(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		module := m.load("add", secondGPU)
		m.failOnce("kernel", illegalAddress)
		_, err := numbers(t.Context(), module, oneToFour, 1)
		wantError(t, err, hal.DeviceLost, "dispatch add", "(700): the vendor's text")
		wantAddToWork(t, module)

		m.failOnce(v.Symbols.MemAlloc, illegalAddress)
		_, err = module.Device().NewTensor(t.Context(), core.I32, 1<<28)
		wantError(t, err, hal.DeviceLost, v.Symbols.MemAlloc)
		wantAddToWork(t, module)
		if starts := m.calls(v.Symbols.Init); starts != 3 {
			t.Errorf("the plugin started %d times, want 3", starts)
		}
	})
}

func TestACrashInTheLibraryFailsTheCallsInFlight(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		module := m.load("add", secondGPU)
		for _, symbol := range []string{v.Symbols.LaunchKernel, "kernel"} {
			m.failOnce(symbol, crash)
			_, err := numbers(t.Context(), module, oneToFour, 1)
			wantError(t, err, hal.DeviceLost, "SIGSEGV", "dispatch add")
			wantAddToWork(t, module)
		}
		m.failOnce("kernel", abort)
		_, err := numbers(t.Context(), module, oneToFour, 1)
		wantError(t, err, hal.DeviceLost, "SIGABRT", "dispatch add", "Memory access fault by GPU node-2", "this call caused")
		wantAddToWork(t, module)

		// Each kernel is slow enough for the other calls to queue up behind the first.
		m = v.newMachine(t, "kernel_us 300000")
		module = m.load("add", secondGPU)
		input := must(module.Device().Upload(t.Context(), core.ArrayOf(oneToFour)))
		m.failOnce("kernel", crash)
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() {
				if _, err := numbers(t.Context(), module, input, 1); !errors.Is(err, hal.DeviceLost) {
					t.Errorf("a call in flight gives %v", err)
				}
			})
		}
		calls.Wait()
		wantAddToWork(t, module)
	})
}

func TestFillsAndCopiesOfCompiledCode(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		v.newMachine(t).wantCommand(0, []string{"run", moduleFlag("transfers"), "--device=" + v.Name, "--input=4xi32=1 2 3 4"},
			"3xi8=-7 -7 -7", "3xi16=-300 -300 -300", "6xi32=70000 1 2 3 4 70000")
	})
}

func TestConformance(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		conformance.Test(t, conformance.Target{Config: v.newMachine(t).config("1")})
	})
}

// The mock makes few system calls, so this shows only that the drivers' own code runs confined.
func TestConformanceInASandbox(t *testing.T) {
	plugintest.NeedSandbox(t)
	eachVendor(t, func(t *testing.T, v vendor) {
		config := v.newMachine(t).config("1")
		config.Devices[0].Sandbox = true
		config.Devices[0].ZeroMemory = true
		conformance.Test(t, conformance.Target{Config: config})
	})
}

func TestASandboxWarnsOfAMaskThatItWithholds(t *testing.T) {
	plugintest.NeedSandbox(t)
	eachVendor(t, func(t *testing.T, v vendor) {
		t.Setenv("OTHER_VISIBLE_DEVICES", "1")
		m := v.newMachine(t)
		args := []string{"inspect", "--sandbox", moduleFlag("add"), "--device=" + v.Name, "--set=devices." + v.Name + ".options.library_path=" + m.folder}
		m.wantCommand(0, args, "withholds", "OTHER_VISIBLE_DEVICES")
		if out, _ := m.command(append(args, "--set=devices."+v.Name+".env.OTHER_VISIBLE_DEVICES=1")...); strings.Contains(out, "OTHER_VISIBLE") {
			t.Error("it warns of a variable that the device is given")
		}
	})
}
