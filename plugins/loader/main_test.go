//go:build linux && (amd64 || arm64)

package loader_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/rawdevice"
)

const (
	example     = "../../examples/c-driver/driver.c"
	kernelsFile = "../../examples/c-driver/conformance.slate"
	header      = "../../sdk/c/ireerun_driver.h"
	format      = "slate-text-v1"
	libraryName = "libireerun-driver-slate.so"
	mingw       = "x86_64-w64-mingw32-gcc" // scripts/with-wine installs it.
)

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// compile runs a compiler with every warning as an error, or skips the test if there is none.
func compile(t *testing.T, compiler string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath(compiler); err != nil {
		t.Skipf("this test needs %s on PATH", compiler)
	}
	for _, source := range []string{header, example, "testdata/able.c", "testdata/altered.c", "testdata/example.h"} {
		read(t, source) // The test cache knows only the files that this process reads.
	}
	args = slices.Concat([]string{"-Wall", "-Wextra", "-Werror", "-I", filepath.Dir(header)}, args)
	if output, err := exec.Command(compiler, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %s: %v\n%s", compiler, strings.Join(args, " "), err, output)
	}
}

// build returns the path of the driver named slate, in a folder of its own.
func build(t *testing.T, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), libraryName)
	compile(t, "cc", append([]string{"-shared", "-fPIC", "-pthread", "-o", path}, args...)...)
	return path
}

// alterations has C statements for the places that testdata/altered.c names.
type alterations map[string]string

func buildAltered(t *testing.T, statements alterations) string {
	t.Helper()
	var macros []byte
	for _, place := range strings.Fields("CONSTRUCTOR ENTRY NEEDS LIST OPEN LOAD DESCRIBE_EXPORT ALLOCATE EXECUTE") {
		macros = fmt.Appendf(macros, "#define IN_%s %s\n", place, strings.ReplaceAll(statements[place], "\n", " "))
	}
	folder := filepath.Dir(write(t, filepath.Join(t.TempDir(), "alterations.h"), macros))
	return build(t, "-I", folder, "testdata/altered.c")
}

// configFor returns settings with one device, whose driver is found in the library's folder.
func configFor(library string) core.Config {
	return core.Config{PluginDirs: []string{filepath.Dir(library)}, Devices: []core.DeviceConfig{{Driver: "slate"}}}
}

func open(t *testing.T, config core.Config) *core.Device {
	t.Helper()
	runtime, err := core.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { runtime.Close() })
	return runtime.Devices()[0]
}

// use opens the device and runs a kernel on it, and returns the first error.
func use(ctx context.Context, config core.Config) error {
	runtime, err := core.Open(ctx, config)
	if err != nil {
		return err
	}
	defer runtime.Close()
	return dispatch(ctx, runtime.Devices()[0], "mark")
}

// dispatch runs one workgroup of a kernel, as the second command of a submission.
func dispatch(ctx context.Context, device *core.Device, kernel string) error {
	return dispatchAt(ctx, device, kernel, 0)
}

// dispatchAt gives the kernel a binding that starts at an offset in its buffer.
func dispatchAt(ctx context.Context, device *core.Device, kernel string, offset int64) error {
	session, err := rawdevice.Open(ctx, device)
	if err != nil {
		return err
	}
	code, err := session.Load(ctx, hal.Source{Format: format, Data: []byte("mark\nfail\n"), Constants: []uint32{7, 8}})
	if err != nil {
		return err
	}
	defer code.Close()
	buffer, err := session.Allocate(ctx, offset+4)
	if err != nil {
		return err
	}
	defer buffer.Close()
	ranges := []rawdevice.Range{{Buffer: buffer, Offset: offset, Length: 4}}
	recording, err := session.Record([]rawdevice.Command{
		{Op: rawdevice.Fill, Ranges: ranges, Data: []byte{0}},
		{Op: rawdevice.Dispatch, Ranges: ranges, Executable: code, Export: kernel, Grid: [3]uint32{1, 1, 1}, Constants: []uint32{0}},
	})
	if err != nil {
		return err
	}
	defer recording.Close()
	work, err := recording.Submit(ctx, nil, nil)
	if err != nil {
		return err
	}
	return work.Wait(context.WithoutCancel(ctx))
}

func expectError(t *testing.T, err, code error, texts ...string) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got %v, want %v", err, code)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q is missing from: %v", text, err)
		}
	}
}
