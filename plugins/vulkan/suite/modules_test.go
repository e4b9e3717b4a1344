//go:build large && linux

package suite

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/sdk/conformance"
)

func (m *machine) conform(kernels map[string][]byte) {
	err := conformance.Run(m.t.Context(), conformance.Target{Config: m.config, Kernels: kernels}, func(r conformance.Result) {
		if r.Outcome != conformance.Passed {
			m.t.Errorf("%s %s: %s", r.Name, r.Outcome, r.Detail)
		}
	})
	plugintest.Check(m.t, err)
}

func TestConformance(t *testing.T) {
	eachKindOfMemory(t, func(_ *testing.T, m *machine) { m.conform(nil) })
	t.Run("four streams", func(t *testing.T) { newMachine(t, options{"streams": "4"}).conform(nil) })
	t.Run("synchronous", func(t *testing.T) { newMachine(t, options{"synchronous": "true"}).conform(nil) })
	t.Run("buffer addresses", func(t *testing.T) {
		const format = "vulkan-spirv-bda-v1"
		kernels, err := os.ReadFile("../../../sdk/conformance/kernels/" + format + ".bin")
		plugintest.Check(t, err)
		newMachine(t, nil).conform(map[string][]byte{format: kernels})
	})
	t.Run("in a sandbox, with zeroed memory", func(t *testing.T) {
		plugintest.NeedSandbox(t)
		m := newMachine(t, options{"unified_memory": "false", "pin_memory": "false"})
		m.config.Devices[0].Sandbox = true
		m.config.Devices[0].ZeroMemory = true
		m.conform(nil)
	})
}

// The other tests rest on this: that a complaint of the layers would be seen.
func TestTheValidationLayersAreHeard(t *testing.T) {
	m := newMachine(t, nil)
	m.setVariables("VK_LAYER_VALIDATE_BEST_PRACTICES=1")
	m.setVariables("VK_LAYER_REPORT_FLAGS=error,warn,perf,info")
	heard := new(plugintest.Transcript)
	m.config.Stdout = heard
	runtime := m.open()
	plugintest.Check(t, runtime.FlushOutput(t.Context()))
	if !strings.Contains(heard.String(), "Validation") {
		t.Errorf("even their advice is not heard: %q", heard)
	}
}

// This layer of checks follows every byte, so it would see a missing barrier that lavapipe forgives.
func TestBarriersOrderEveryAccess(t *testing.T) {
	eachKindOfMemory(t, func(t *testing.T, m *machine) {
		m.setVariables("VK_LAYER_VALIDATE_SYNC=1")
		m.setVariables("VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC=1")
		wantResult(t, m.load("loop"), ramp(21), ramp(1), 20)
	})
}

func TestModulesOfEachRelease(t *testing.T) {
	eachKindOfMemory(t, func(t *testing.T, m *machine) {
		for _, release := range []string{"3.1", "3.8", "3.9", "3.14"} {
			module := m.load("layer-" + release)
			wantResult(t, module, []float32{18, 0, 0, 14.5}, core.ArrayOf([]float32{1, 2, 3, 4, 5, -6}, 2, 3))
			wantResult(t, module, []float32{4, 4}, core.ArrayOf([]float32{0, 0, 0}, 1, 3))
			wantResult(t, module, []float32{}, core.ArrayOf([]float32{}, 0, 3))
		}
	})
}

func TestBothKernelConventions(t *testing.T) {
	m := newMachine(t, nil)
	wantResult(t, m.load("square_bda"), []int32{1, 4, 9}, []int32{1, 2, -3})
	without := newMachine(t, options{"withhold_features": "bufferDeviceAddress"})
	wantResult(t, without.load("square_all"), []int32{1, 4, 9}, []int32{1, 2, -3})
	_, err := without.tryLoad("square_bda")
	wantText(t, err, "INCOMPATIBLE", "bufferDeviceAddress", "--iree-vulkan-dispatch-abi=descriptors")
}

func TestAMissingFeatureIsNamedAndQueriesSaySo(t *testing.T) {
	for withheld, want := range map[string][]any{
		"":                          {int32(3), int32(7), int32(1)},
		"shaderFloat16, shaderInt8": {int32(2), int32(6), int32(0)},
	} {
		m := newMachine(t, options{"withhold_features": withheld})
		got, err := m.load("queries").Call(t.Context(), "main")
		if !slices.Equal(got, want) {
			t.Errorf("without %q the answers are %v, %v; want %v", withheld, got, err, want)
		}
		_, err = m.tryLoad("half")
		if withheld == "" {
			plugintest.Check(t, err)
		} else {
			wantText(t, err, "INCOMPATIBLE", "feature shaderFloat16,", "llvmpipe")
		}
	}
}

func TestGridsPastTheLimitRunInPieces(t *testing.T) {
	module := newMachine(t, nil).load("grid")
	for _, grid := range [][3]int{{1, 65535, 1}, {1, 65536, 1}, {2, 75600, 3}, {200000, 2, 1}, {3, 2, 131071}} {
		got, err := call[int32](t.Context(), module, "main", grid[0], grid[1], grid[2])
		plugintest.Check(t, err)
		for i, number := range got[:grid[0]*grid[1]*grid[2]] {
			if number != int32(i) {
				t.Fatalf("in the grid %v, workgroup %d wrote %d", grid, i, number)
			}
		}
	}
	_, err := module.Call(t.Context(), "main", 2000000000, 70000, 1)
	wantText(t, err, "OUT_OF_RANGE", "dispatch number", "2000000000x70000x1", "65535")
}

func TestABindingPastTheLimitIsTakenByAddress(t *testing.T) {
	const limit = 128 << 20
	numbers := make([]int32, limit/4+1)
	numbers[0] = 3
	numbers[len(numbers)-1] = 5
	m := newMachine(t, nil)
	for _, name := range []string{"square_descriptors", "square_bda"} {
		got, err := call[int32](t.Context(), m.load(name), "main", numbers)
		if err != nil || got[0] != 9 || got[len(got)-1] != 25 {
			t.Errorf("%s: the squares are wrong, or: %v", name, err)
		}
	}
	without := newMachine(t, options{"withhold_features": "bufferDeviceAddress"})
	_, err := without.load("square_descriptors").Call(t.Context(), "main", numbers)
	wantText(t, err, "OUT_OF_RANGE", "134217732 bytes", "134217728 bytes", "bufferDeviceAddress")
	robust := newMachine(t, options{"robust_buffer_access": "true"})
	_, err = robust.load("square_descriptors").Call(t.Context(), "main", numbers)
	wantText(t, err, "OUT_OF_RANGE", "134217732 bytes", "robust_buffer_access")
}

func TestAModuleSpansACPUAndTheDevice(t *testing.T) {
	eachKindOfMemory(t, func(t *testing.T, m *machine) {
		m.config.Devices = slices.Insert(m.config.Devices, 0, core.DeviceConfig{Driver: "local-task"})
		module := m.load("cpu_and_gpu")
		wantResult(t, module, []int32{3, 10, 21, 36}, []int32{1, 2, 3, 4})
		wantResult(t, module, []int32{1, 6, 0, 55}, []int32{-1, -2, 0, 5})
	})
}

func TestChoosingADevice(t *testing.T) {
	m := newMachine(t, nil)
	found := core.Discover(t.Context(), m.config)
	listed := found[slices.IndexFunc(found, func(p core.Plugin) bool { return p.Name == "vulkan" })].Devices
	if len(listed) != 1 || !strings.HasPrefix(listed[0].Path, "GPU-") {
		t.Fatalf("got %+v", listed)
	}
	for _, path := range []string{"0", listed[0].Path, strings.ToUpper(listed[0].Path[4:])} {
		m.config.Devices[0].Driver = "vulkan://" + path
		m.open()
	}
	m.config.Devices[0].Driver = "vulkan://1"
	_, err := core.Open(t.Context(), m.config)
	wantText(t, err, "NOT_FOUND", "vulkan://0: llvmpipe")

	m.config.Devices[0].Driver = "vulkan"
	m.setVariables("VK_DRIVER_FILES=/nowhere.json")
	_, err = core.Open(t.Context(), m.config)
	if !errors.Is(err, core.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	wantText(t, err, "no Vulkan device", `VK_DRIVER_FILES="/nowhere.json"`)
}

func TestAReusedRecordingKeepsItsCommandBuffer(t *testing.T) {
	m := newMachine(t, nil)
	module := m.load("loop")
	for i := range int32(50) {
		got, err := call[int32](t.Context(), module, "once", ramp(i))
		if !slices.Equal(got, ramp(2*i)) {
			t.Fatalf("call %d is wrong, or: %v", i, err)
		}
	}
	if recorded := m.spy.recordings.Load(); recorded < 1 || recorded > 4 {
		t.Errorf("50 calls recorded %d command buffers", recorded)
	}
}

func TestALoopKeepsTheQueueFedInLittleMemory(t *testing.T) {
	m := newMachine(t, options{"spin": "0s"}) // The spy sees only waits that sleep.
	module := m.load("loop")
	wantResult(t, module, ramp(3), ramp(1), 2)
	before := m.spy.peak.Load()
	wantResult(t, module, ramp(2001), ramp(1), 2000)
	if after := m.spy.peak.Load(); after != before {
		t.Errorf("2 steps held %d bytes, and 2000 steps %d", before, after)
	}
	if most := m.spy.mostInFlight.Load(); most < 2 {
		t.Errorf("at most %d submissions were on the queue at once", most)
	}
}

func TestMemoryThatIsTheHostsHasTheLimitOfACPU(t *testing.T) {
	m := newMachine(t, nil)
	m.config.Devices = append(m.config.Devices, core.DeviceConfig{Driver: "local-sync"})
	devices := m.open().Devices()
	if limit, want := devices[0].Status().MemoryLimit, devices[1].Status().MemoryLimit; limit != want {
		t.Errorf("the limit is %d bytes, and a CPU's %d", limit, want)
	}
}

// Lavapipe puts nothing but a header into its cache, so this shows only the file's round trip.
func TestCompiledKernelsAreKeptAndCheckedBeforeUse(t *testing.T) {
	m := newMachine(t, nil)
	loadedFromCache := func() int64 {
		wantResult(t, m.load("square_bda"), []int32{4}, []int32{2})
		return m.spy.cached.Swap(0)
	}
	if first, second := loadedFromCache(), loadedFromCache(); first != 0 || second == 0 {
		t.Errorf("the first load started from %d bytes, and the second from %d", first, second)
	}
	files, _ := filepath.Glob(filepath.Join(m.cache, "ireerun", "vulkan-pipelines", "*"))
	if len(files) != 1 {
		t.Fatalf("the cache has %q", files)
	}
	content, err := os.ReadFile(files[0])
	plugintest.Check(t, err)
	content[len(content)-1]++
	plugintest.Check(t, os.WriteFile(files[0], content, 0o600))
	if damaged, mended := loadedFromCache(), loadedFromCache(); damaged != 0 || mended == 0 {
		t.Errorf("after damage, one load started from %d bytes, and the next from %d", damaged, mended)
	}
}
