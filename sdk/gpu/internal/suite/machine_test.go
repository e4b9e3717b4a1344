//go:build large && linux

// Package suite tests both GPU drivers without a GPU. Run it with scripts/gpu-mock-suite.
package suite

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/gputest"
	"github.com/ireerun/ireerun/plugins/cuda"
	"github.com/ireerun/ireerun/plugins/hip"
	"github.com/ireerun/ireerun/sdk/gpu"
)

const root = "../../../.."

// vendor is a driver, with what the tests need to know of its library.
type vendor struct {
	*gpu.Vendor
	// header is the source that includes the real header, and include the folder that holds it.
	header, include string
	// real is the vendor's own library.
	real string
	// chip is the mock's by default. The test modules do not run on otherChip, which is called otherName.
	chip, compiledFor, otherName string
	otherChip                    int
	// advice is what an error says to do on otherChip.
	advice string
	// otherSymbols are the functions that the vendor's own code calls.
	otherSymbols []string
	// errorPrefix begins the name of each result.
	errorPrefix string
}

var (
	vendors []vendor
	// built holds the mock libraries and the programs.
	built string
)

func TestMain(m *testing.M) {
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(built)
	m.Run()
}

func output(name string, args ...string) (string, error) {
	command := exec.Command(name, args...)
	var complaints strings.Builder
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", command, err, &complaints)
	}
	return string(out), err
}

func setUp() error {
	cache, err := output(root+"/scripts/gpu-mock-suite", "--install")
	if err != nil {
		return err
	}
	cache = strings.TrimSpace(cache)
	toolkits, _ := filepath.Glob(cache + "/cuda/targets/*")
	if len(toolkits) != 1 {
		return fmt.Errorf("%s/cuda is damaged; delete it", cache)
	}
	vendors = []vendor{{
		Vendor: hip.Driver().(*gpu.Vendor), errorPrefix: "hipError",
		header:  "#define __HIP_PLATFORM_AMD__\n#include <hip/hip_runtime_api.h>\n",
		include: cache + "/hip_headers/usr/include", real: cache + "/hip_library/lib",
		chip: "gfx942", compiledFor: "gfx942", otherChip: 1100, otherName: "gfx1100",
		advice: "--iree-rocm-target=gfx1100", otherSymbols: []string{"hipGetErrorName", "hipGetErrorString"},
	}, {
		Vendor: cuda.Driver().(*gpu.Vendor), errorPrefix: "CUDA_ERROR_",
		header:  "#include <cuda.h>\n",
		include: toolkits[0] + "/include", real: toolkits[0] + "/lib/stubs",
		chip: "sm_90", compiledFor: "sm_60", otherChip: 52, otherName: "sm_52",
		advice: "older than sm_60", otherSymbols: []string{"cuGetErrorName", "cuGetErrorString", "cuDriverGetVersion"},
	}}
	built, err = os.MkdirTemp("", "gpu")
	if err != nil {
		return err
	}
	for _, v := range vendors {
		args := []string{"-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror", "-isystem", v.include, "-o", v.mock()}
		for _, name := range []string{"machine", "memory", "image", "stream", "twins", v.Name} {
			args = append(args, gputest.Path("mock/"+name+".c"))
		}
		if _, err := output("cc", args...); err != nil {
			return err
		}
	}
	return nil
}

func (v vendor) mock() string { return filepath.Join(built, v.Libraries[0]) }

// symbols returns the functions that the driver calls for their result, by their fields in [gpu.Symbols].
func (v vendor) symbols() map[string]string {
	symbols := map[string]string{}
	for field, value := range reflect.ValueOf(v.Symbols).Fields() {
		if value.String() != "" {
			symbols[field.Name] = value.String()
		}
	}
	if v.Name == "hip" {
		symbols["DeviceGetProperties"] = "hipGetDeviceProperties"
	}
	return symbols
}

// eachVendor runs a test for HIP and for CUDA.
func eachVendor(t *testing.T, test func(t *testing.T, v vendor)) {
	t.Helper()
	for _, v := range vendors {
		t.Run(v.Name, func(t *testing.T) { test(t, v) })
	}
}

// machine is a folder with a copy of the mock library, which gives it a state, settings and a trace of its own.
type machine struct {
	vendor
	t      testing.TB
	folder string
}

// newMachine takes settings as mock.h describes them. Any misuse of the library fails the test.
func (v vendor) newMachine(t testing.TB, settings ...string) *machine {
	t.Helper()
	m := &machine{v, t, t.TempDir()}
	m.write(v.Libraries[0], string(must(os.ReadFile(v.mock()))))
	m.write("settings", strings.Join(settings, "\n"))
	m.write("trace", "")
	t.Cleanup(func() {
		if misuses := m.trace("VIOLATION"); len(misuses) > 0 {
			t.Errorf("the library was misused: %q", misuses)
		}
	})
	return m
}

func (m *machine) write(name, content string) {
	path := filepath.Join(m.folder, name)
	check(os.WriteFile(path+".new", []byte(content), 0o700))
	check(os.Rename(path+".new", path))
}

// The results that tests ask for, besides the GPU package's.
const (
	crash          gpu.Result = -1
	abort          gpu.Result = -2
	illegalAddress gpu.Result = 700
	madeUp         gpu.Result = 4242
)

// failOnce makes the next call of a symbol give a result.
func (m *machine) failOnce(symbol string, result gpu.Result) {
	m.write("fault", fmt.Sprint(symbol, " ", result, " 0 0"))
}

// failAlways makes every call of a symbol give a result.
func (m *machine) failAlways(symbol string, result gpu.Result) {
	m.write("fault", fmt.Sprint(symbol, " ", result, " 0 1"))
}

// trace returns the lines of the trace that start with prefix.
func (m *machine) trace(prefix string) []string {
	lines := strings.Split(string(must(os.ReadFile(filepath.Join(m.folder, "trace")))), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" || !strings.HasPrefix(line, prefix) })
}

func (m *machine) calls(symbol string) int { return len(m.trace("call " + symbol)) }

// wantNoLeak checks that all that the library made has been destroyed.
func (m *machine) wantNoLeak() {
	m.t.Helper()
	for _, kind := range []string{"context", "stream", "event", "memory", "pin", "module"} {
		if made, destroyed := len(m.trace("make "+kind)), len(m.trace("destroy "+kind)); made != destroyed {
			m.t.Errorf("%s: %d made, %d destroyed", kind, made, destroyed)
		}
	}
}

// check and must are for steps that prepare a test.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in: %s", part, text)
		}
	}
}

func wantError(t testing.TB, err error, code hal.Code, parts ...string) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got %v, want an error with the code %v", err, code)
	}
	t.Log(err)
	wantText(t, err.Error(), parts...)
}
