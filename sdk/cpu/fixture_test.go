//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package cpu_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func testFile(name string) string { return filepath.Join("testdata", runtime.GOARCH, name) }

func embedded(name string) hal.Source {
	return hal.Source{Format: cpu.Describe().Formats[0], Data: must(os.ReadFile(testFile(name))), Constants: []uint32{11, 22}}
}

// systemFile names a library for the system's loader.
func systemFile(stem string) string {
	if runtime.GOOS == "windows" {
		return stem + ".dll"
	}
	return stem + ".elf"
}

func system(stem string) hal.Source {
	source := embedded(systemFile(stem))
	source.Format = cpu.Describe().Formats[1]
	return source
}

func withWorkers(count int) hal.Settings {
	return hal.Settings{Options: hal.Options{"workers": strconv.Itoa(count)}}
}

// fixture is a device with the kernels of testdata/kernels.c.
type fixture struct {
	hal.Device
	code   hal.Executable
	cancel atomic.Uint32
}

func open(t testing.TB, settings hal.Settings, source hal.Source, formats ...cpu.Format) *fixture {
	t.Helper()
	f := &fixture{Device: must(cpu.Open(settings, cpu.Config{Formats: formats}))}
	f.code = must(f.LoadExecutable(t.Context(), source))
	t.Cleanup(func() {
		check(t, f.code.Close())
		check(t, f.Close())
	})
	return f
}

func eachPool(t *testing.T, test func(*testing.T, *fixture)) {
	for _, workers := range []int{1, 2, 5} {
		t.Run(strconv.Itoa(workers)+" workers", func(t *testing.T) { test(t, open(t, withWorkers(workers), embedded("v6.elf"))) })
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bytesOf(words []uint32) hal.Range {
	return hal.Range{Host: unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 4*len(words)), Length: int64(4 * len(words))}
}

func (f *fixture) dispatch(name string, x uint32, constants []uint32, bindings ...[]uint32) *hal.Dispatch {
	export := slices.IndexFunc(f.code.Info().Exports, func(e hal.Export) bool { return e.Name == name })
	d := &hal.Dispatch{Executable: f.code, Export: export, Grid: [3]uint32{x, 1, 1}, Constants: constants}
	for _, words := range bindings {
		d.Bindings = append(d.Bindings, bytesOf(words))
	}
	return d
}

func (f *fixture) run(commands ...hal.Command) error {
	return f.Execute(&hal.Submission{Commands: commands, Cancel: &f.cancel})
}

// start runs the commands in the background.
func (f *fixture) start(commands ...hal.Command) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f.run(commands...) }()
	return done
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
