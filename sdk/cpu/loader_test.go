//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package cpu_test

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/systemtest"
	"github.com/ireerun/ireerun/sdk/cpu"
	"github.com/ireerun/ireerun/sdk/cpu/internal/processor"
)

// fat packs v6.elf of each architecture into a FatELF.
func fat(architectures ...string) hal.Source {
	data := binary.LittleEndian.AppendUint32([]byte("\xfa\x70\x0e\x1f"), uint32(1|len(architectures)<<16))
	var members []byte
	for _, architecture := range architectures {
		member := must(os.ReadFile(filepath.Join("testdata", architecture, "v6.elf")))
		machine, offset := binary.LittleEndian.Uint16(member[18:]), 8+24*len(architectures)+len(members)
		data = must(binary.Append(data, binary.LittleEndian, []uint64{uint64(machine), uint64(offset), uint64(len(member))}))
		members = append(members, member...)
	}
	source := embedded("v6.elf")
	source.Data = slices.Concat(data, members)
	return source
}

var otherArchitecture = map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]

// These are variables so that their product is computed when the test runs.
var tiny, half float32 = 1e-38, 0.5

func TestKernelsSeeWhatTheABIPromises(t *testing.T) {
	sources := map[string]hal.Source{
		"0.5": embedded("v5.elf"), "0.6": embedded("v6.elf"), "system": system("hosted"), "fat": fat(otherArchitecture, runtime.GOARCH),
	}
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			f := open(t, withWorkers(3), source)
			info := f.code.Info()
			if e := info.Exports; info.Name != "kernels" || e[1].Bindings != 2 || e[3].Constants != 1 || e[4].SharedMemory != 75*4096 {
				t.Errorf("got %+v", info)
			}
			got := make([]uint32, 11)
			check(t, f.run(f.dispatch("report", 1, []uint32{4, 5, 6}, got, make([]uint32, 9))))
			if want := []uint32{111, 3, 6, 2, 36, 3, 22, uint32(processor.Host().Data()[0]), 41, 1, 0}; !slices.Equal(got, want) {
				t.Errorf("got  %v\nwant %v", got, want)
			}
			if tiny*half == 0 {
				t.Error("the thread still flushes denormals")
			}
		})
	}
}

func TestPartsMakeADevice(t *testing.T) {
	loader, thread := must(cpu.NewLoader(hal.Settings{})), must(cpu.NewThread(hal.Settings{}))
	f := &fixture{code: must(loader.Load(embedded("v5.elf")))}
	words := make([]uint32, 3)
	work := &hal.Submission{Commands: []hal.Command{barrier, f.dispatch("count", 2, nil, words)}, Cancel: &f.cancel}
	check(t, errors.Join(thread.Dispatch(work, 1), f.code.Close(), thread.Close(), loader.Close()))
	if !slices.Equal(words, []uint32{1, 1, 0}) {
		t.Fatalf("got %v", words)
	}
}

func TestSystemLibrariesAreDistinctAndLeaveNothing(t *testing.T) {
	f := open(t, hal.Settings{}, system("hosted"))
	words := []uint32{0}
	check(t, f.run(f.dispatch("outside", 1, nil, words)))
	if int(words[0]) != os.Getpid() {
		t.Errorf("getpid gave %d", words[0])
	}
	descriptors := systemtest.OpenFiles()
	check(t, must(f.LoadExecutable(t.Context(), system("hosted"))).Close())
	if _, err := f.LoadExecutable(t.Context(), system("imports")); !errors.Is(err, hal.NotFound) {
		t.Errorf("a library with a missing import: got %v", err)
	}
	if now := systemtest.OpenFiles(); now != descriptors {
		t.Errorf("%d descriptors became %d", descriptors, now)
	}
}

func withPlugins(paths ...string) hal.Settings {
	return hal.Settings{Options: hal.Options{"executable_plugins": strings.Join(paths, string(filepath.ListSeparator))}}
}

func TestTheLastPluginSuppliesImports(t *testing.T) {
	triple, tenfold := testFile("triple.sos"), testFile(systemFile("tenfold"))
	for _, c := range []struct {
		paths []string
		want  uint32
	}{{[]string{triple}, 21}, {[]string{triple, tenfold}, 70}, {[]string{tenfold, "embedded:" + triple}, 21}} {
		for _, kernels := range []hal.Source{embedded("imports.elf"), system("imports")} {
			f := open(t, withPlugins(c.paths...), kernels)
			words := []uint32{7, 9}
			check(t, f.run(f.dispatch("outside", 1, nil, words)))
			if !slices.Equal(words, []uint32{c.want, 0}) {
				t.Errorf("%v: got %v, want %d and no optional import", c.paths, words, c.want)
			}
		}
	}
}

func bySystem[T any](linux, windows T) T {
	if runtime.GOOS == "windows" {
		return windows
	}
	return linux
}

func TestBadPlugins(t *testing.T) {
	for path, want := range map[string]string{
		"testdata/missing.so":          bySystem("no such file", "missing.so: "),
		"libmissing.so":                bySystem("cannot open", "or on PATH"),
		"testdata":                     "not a regular file",
		"testdata/plugin.c":            bySystem("invalid ELF header", "not a DLL"),
		testFile(systemFile("hosted")): "no function iree_hal_executable_plugin_query",
	} {
		if _, err := cpu.NewLoader(withPlugins(path)); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestBadExecutables(t *testing.T) {
	change := func(source hal.Source, edit func(*hal.Source)) hal.Source {
		edit(&source)
		return source
	}
	cut := func(s *hal.Source) { s.Data = s.Data[:2000] }
	loader := must(cpu.NewLoader(hal.Settings{}))
	for want, c := range map[string]struct {
		source hal.Source
		code   hal.Code
	}{
		`"kernels" imports vendor_scale, which`:                   {embedded("imports.elf"), hal.NotFound},
		"--executable_plugin=":                                    {embedded("imports.elf"), hal.NotFound},
		`needs the symbol "getpid"`:                               {embedded("hosted.elf"), hal.NotFound},
		"--iree-llvmcpu-target-triple":                            {fat(otherArchitecture), hal.Incompatible},
		"has no function":                                         {embedded("triple.sos"), hal.InvalidArgument},
		"is damaged":                                              {change(embedded("v6.elf"), cut), hal.InvalidArgument},
		bySystem("the file has 2000", "loading a system library"): {change(system("hosted"), cut), bySystem(hal.InvalidArgument, hal.FailedPrecondition)},
		"not an ELF file":                                         {change(embedded("v6.elf"), func(s *hal.Source) { s.Data = nil }), hal.InvalidArgument},
		"2 constants and was given 0":                             {change(embedded("v6.elf"), func(s *hal.Source) { s.Constants = nil }), hal.InvalidArgument},
		`the format "cuda-nvptx-fb"`:                              {hal.Source{Format: "cuda-nvptx-fb"}, hal.Incompatible},
	} {
		if _, err := loader.Load(c.source); !errors.Is(err, c.code) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %v with %q", err, c.code, want)
		}
	}
}
