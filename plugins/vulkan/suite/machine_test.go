//go:build large && linux

// Package suite runs the driver on lavapipe, through core and real plugin processes. scripts/vulkan-suite runs it.
package suite

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/plugins"
)

// These are set once by TestMain.
var (
	lavapipe   []string // The variables that choose it.
	spyLibrary string
)

func TestMain(m *testing.M) {
	plugins.Embed()
	folder, err := os.MkdirTemp("", "vulkan-suite")
	if err == nil {
		defer os.RemoveAll(folder)
		err = prepare(folder)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func prepare(folder string) error {
	const withVulkan = "../../../scripts/with-vulkan"
	prefix, err := output(withVulkan, "--prefix")
	if err != nil {
		return err
	}
	variables, err := output(withVulkan, "env")
	if err != nil {
		return err
	}
	for line := range strings.SplitSeq(variables, "\n") {
		if strings.HasPrefix(line, "VK_") || strings.HasPrefix(line, "LD_LIBRARY_PATH=") {
			lavapipe = append(lavapipe, line)
		}
	}
	spyLibrary = filepath.Join(folder, "spy.so")
	_, err = output("cc", "-shared", "-fPIC", "-Wall", "-Werror", "-I", prefix+"/include", "../testdata/spy.c", "-o", spyLibrary)
	return err
}

func output(program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Stderr = os.Stderr
	text, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", program, err)
	}
	return strings.TrimSpace(string(text)), nil
}

// spy is the memory that a test shares with testdata/spy.c.
type spy struct {
	held, peak, recordings, inFlight, mostInFlight, cached atomic.Int64
	refuseFrom, loseDevice                                 atomic.Int64
}

type options = map[string]string

// machine is a Vulkan device under the spy and the validation layers, which must stay silent.
type machine struct {
	t       *testing.T
	config  core.Config
	spy     *spy
	printed *plugintest.Transcript
	cache   string
}

func newMachine(t *testing.T, more options) *machine {
	t.Helper()
	m := &machine{t: t, printed: new(plugintest.Transcript), cache: t.TempDir()}
	spyFile := filepath.Join(t.TempDir(), "spy")
	m.spy = mapSpy(t, spyFile)
	device := core.DeviceConfig{
		Driver:  "vulkan",
		Options: options{"library_path": spyLibrary, "validation": "true"},
		Env:     append([]string{"VULKAN_SPY=" + spyFile, "XDG_CACHE_HOME=" + m.cache}, lavapipe...),
	}
	maps.Copy(device.Options, more)
	m.config = core.Config{Devices: []core.DeviceConfig{device}, Stdout: m.printed, Stderr: m.printed}
	t.Cleanup(func() {
		if text := m.printed.String(); strings.Contains(text, "Validation") {
			t.Errorf("the validation layers say:\n%.4000s", text)
		}
	})
	return m
}

func (m *machine) setVariables(variables ...string) {
	device := &m.config.Devices[0]
	device.Env = append(device.Env, variables...)
}

func mapSpy(t *testing.T, path string) *spy {
	const size = 4096
	plugintest.Check(t, os.WriteFile(path, make([]byte, size), 0o600))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	plugintest.Check(t, err)
	defer file.Close()
	data, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	plugintest.Check(t, err)
	t.Cleanup(func() { plugintest.Check(t, syscall.Munmap(data)) })
	return (*spy)(unsafe.Pointer(&data[0]))
}

func (m *machine) open() *core.Runtime {
	m.t.Helper()
	runtime, err := core.Open(m.t.Context(), m.config)
	plugintest.Check(m.t, err)
	m.t.Cleanup(func() { runtime.Close() })
	return runtime
}

func (m *machine) tryLoad(name string) (*core.Module, error) {
	return m.open().Load(m.t.Context(), "../testdata/"+name+".vmfb")
}

func (m *machine) load(name string) *core.Module {
	m.t.Helper()
	module, err := m.tryLoad(name)
	plugintest.Check(m.t, err)
	return module
}

// eachKindOfMemory runs a test as on an integrated GPU, on a discrete one, and on one that cannot use the host's memory.
func eachKindOfMemory(t *testing.T, test func(*testing.T, *machine)) {
	for name, more := range map[string]options{
		"unified": nil,
		"pinned":  {"unified_memory": "false"},
		"staged":  {"unified_memory": "false", "pin_memory": "false"},
	} {
		t.Run(name, func(t *testing.T) { test(t, newMachine(t, more)) })
	}
}

func call[T core.Element](ctx context.Context, module *core.Module, function string, args ...any) ([]T, error) {
	results, err := module.Call(ctx, function, args...)
	if err != nil {
		return nil, err
	}
	defer results.Close()
	return core.Read[T](ctx, results.Tensor(0))
}

func wantResult[T core.Element](t *testing.T, module *core.Module, want []T, args ...any) {
	t.Helper()
	if got, err := call[T](t.Context(), module, "main", args...); !slices.Equal(got, want) {
		t.Errorf("got %.200s, %v; want %.200s", fmt.Sprint(got), err, fmt.Sprint(want))
	}
}

func wantText(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, which lacks %q", err, part)
		}
	}
}

// ramp returns an input for the module named loop, times a factor.
func ramp(factor int32) []int32 {
	numbers := make([]int32, 16384)
	for i := range numbers {
		numbers[i] = int32(i) * factor
	}
	return numbers
}
