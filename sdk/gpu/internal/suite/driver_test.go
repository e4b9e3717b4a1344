//go:build large && linux

package suite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/gputest"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// These tests call the driver itself, as core would.

func (m *machine) settings(path string, log *bytes.Buffer, changes hal.Options) hal.Settings {
	options := hal.Options{"library_path": m.folder, "pin_memory": "true", "spin": fmt.Sprint(int64(100 * time.Microsecond))}
	for name, value := range changes {
		options[name] = value
	}
	return hal.Settings{Path: path, Options: options, Lanes: make([]hal.Lane, hal.MaxLanes), Logger: hclog.New(&hclog.LoggerOptions{Output: log})}
}

// bench is an open GPU with the kernel "add", 1 MiB of its memory, and 1 MiB of pinned memory.
type bench struct {
	*machine
	device     hal.Device
	executable hal.Executable
	memory     hal.Memory
	pinned     []byte
	lanes      []hal.Lane
	cancel     atomic.Uint32
	log        bytes.Buffer
	closers    []func() error
}

const benchBytes = 1 << 20

// tryBench opens the second GPU, so that a thread's default is the wrong one. Close the bench even if it fails.
func (m *machine) tryBench(options hal.Options, source []byte) (b *bench, err error) {
	b = &bench{machine: m, pinned: make([]byte, benchBytes)}
	settings := m.settings("1", &b.log, options)
	b.lanes = settings.Lanes
	b.device, err = m.Open(m.t.Context(), settings)
	if err != nil {
		return b, err
	}
	b.closers = append(b.closers, b.device.Close)
	b.executable, err = b.device.LoadExecutable(m.t.Context(), hal.Source{Format: m.Format, Data: source})
	if err != nil {
		return b, err
	}
	b.closers = append(b.closers, b.executable.Close)
	b.memory, err = b.device.(hal.Allocator).Allocate(benchBytes)
	if err != nil {
		return b, err
	}
	b.closers = append(b.closers, b.memory.Close)
	pin, err := b.device.(hal.Pinner).Pin(b.pinned)
	if pin != nil {
		b.closers = append(b.closers, pin.Close)
	}
	return b, err
}

func (b *bench) close() (err error) {
	for _, closer := range slices.Backward(b.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (m *machine) add() []byte { return gputest.Executable(m.t, "add", m.Magic) }

func (m *machine) newBench(options hal.Options) *bench { return must(m.tryBench(options, m.add())) }

func (b *bench) at(offset, length int64) hal.Range {
	return hal.Range{Memory: b.memory, Offset: offset, Length: length}
}

func host(data []byte) hal.Range { return hal.Range{Host: data, Length: int64(len(data))} }

// addAt adds to the four numbers at an offset.
func (b *bench) addAt(offset int64, amount uint32) *hal.Dispatch {
	return &hal.Dispatch{Executable: b.executable, Grid: [3]uint32{4, 1, 1},
		Bindings: []hal.Range{b.at(offset, 16), b.at(offset, 16)}, Constants: []uint32{amount}}
}

func (b *bench) run(commands ...hal.Command) error {
	return b.device.Execute(&hal.Submission{Commands: commands, Cancel: &b.cancel})
}

// countTo queues many dispatches, and returns how many had run by the end.
func (b *bench) countTo(count int) (uint32, error) {
	commands := []hal.Command{&hal.Fill{Target: b.at(0, 16), PatternSize: 4}}
	commands = append(commands, slices.Repeat([]hal.Command{b.addAt(0, 1), &hal.Barrier{}}, count)...)
	err := b.run(append(commands, &hal.Copy{Source: b.at(0, 4), Target: host(b.pinned[:4])})...)
	return binary.LittleEndian.Uint32(b.pinned), err
}

func TestChoosingADevice(t *testing.T) {
	const second = "GPU-b0b1b2b3-b4b5-b6b7-b8b9-babbbcbdbebf"
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		if got := must(v.Devices(t.Context(), m.settings("", nil, nil))); len(got) != 2 || got[1] != (hal.Listing{Path: second, Name: "Mock GPU 1"}) {
			t.Errorf("got %v", got)
		}
		for path, want := range map[string]string{"": "Mock GPU 0", "1": "Mock GPU 1", second: "Mock GPU 1", strings.ToUpper(second): "Mock GPU 1"} {
			device := must(v.Open(t.Context(), m.settings(path, nil, nil)))
			if got := device.Info().Name; got != want {
				t.Errorf("%q opens %s", path, got)
			}
			check(device.Close())
		}
		for _, path := range []string{"2", "-1", "GPU-00", "first"} {
			_, err := v.Open(t.Context(), m.settings(path, nil, nil))
			wantError(t, err, hal.NotFound, path, v.Name+"://1: Mock GPU 1 "+second)
		}
		m.wantNoLeak()

		twins := v.newMachine(t, "same_uuid 1")
		if got := must(v.Devices(t.Context(), twins.settings("", nil, nil))); got[0].Path != "0" || got[1].Path != "1" {
			t.Errorf("GPUs with one UUID are listed as %v", got)
		}
		_, err := v.Devices(t.Context(), v.newMachine(t, "gpus 0").settings("", nil, nil))
		wantError(t, err, hal.Unavailable, "no "+v.Maker+" GPU", "--"+v.Name+"_dylib_path")
	})
}

func TestTheOtherVendorsLibrary(t *testing.T) {
	_, err := vendors[0].Open(t.Context(), hal.Settings{Options: hal.Options{"library_path": vendors[1].mock()}})
	wantError(t, err, hal.Unavailable, "libcuda.so.1: it has no hipInit")
}

func TestLimitsAreTheLibrarys(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		info := v.newMachine(t).newBench(nil).device.Info()
		want := hal.Limits{Grid: [3]uint32{math.MaxInt32, 65535, 65535}, Block: [3]uint32{1024, 1024, 64}, BlockThreads: 1024,
			SharedMemory: 227 << 10, Bindings: 32, Constants: 64}
		if v.Name == "hip" {
			want.SharedMemory = 64 << 10
			want.GridThreads = [3]uint64{math.MaxUint32, math.MaxUint32, math.MaxUint32}
		} else if got := info.Queries["cuda.device"]["compute_capability_major"]; got != 9 {
			t.Errorf("the major compute capability is %d", got)
		}
		if info.Limits != want || info.Architecture != v.chip || info.MemoryBytes != 64<<30 {
			t.Errorf("got %+v", info)
		}
	})
}

// Every kind of command, in an order where each depends on the one before, ends as it would on the host.
func TestCommandsRunInOrder(t *testing.T) {
	const size = 100 << 10 // Too much for the library to take from unpinned memory at once.
	path := filepath.Join(t.TempDir(), "weights")
	weights := bytes.Repeat([]byte{1, 2, 3, 4}, size/4)
	check(os.WriteFile(path, weights, 0o400))
	file := must(os.Open(path))
	defer file.Close()
	mapped := must(unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED))
	defer func() { check(unix.Munmap(mapped)) }()

	eachVendor(t, func(t *testing.T, v vendor) {
		for _, options := range []hal.Options{nil, {"pin_memory": "false"}, {"spin": "0"}, {"synchronous": "true"}} {
			b := v.newMachine(t).newBench(options)
			loose, got := make([]byte, 64), make([]byte, 64)
			check(b.run(
				&hal.Fill{Target: b.at(0, benchBytes), Pattern: 0xffffffff, PatternSize: 4},
				&hal.Copy{Source: host(mapped), Target: b.at(0, size)},
				b.addAt(0, 0x80000001),
				&hal.Fill{Target: b.at(17, 3), Pattern: 0xffffffaa, PatternSize: 1},
				&hal.Fill{Target: b.at(22, 6), Pattern: 0xffffbbcc, PatternSize: 2},
				&hal.Fill{Target: b.at(28, 4), Pattern: 0xddeeff11, PatternSize: 4},
				&hal.Copy{Source: b.at(0, 64), Target: host(loose)},
				&hal.Copy{Source: host(loose), Target: b.at(size+1, 64)},
				&hal.Copy{Source: b.at(size+1, 64), Target: b.at(2*size, 64)},
				&hal.Copy{Source: b.at(2*size, 64), Target: host(b.pinned[:64])},
				&hal.Fill{Target: host(b.pinned[32:36]), Pattern: 7, PatternSize: 1},
				&hal.Copy{Source: host(b.pinned[:64]), Target: b.at(3*size, 64)},
				&hal.Copy{Source: b.at(3*size, 64), Target: host(b.pinned[64:128])},
				&hal.Copy{Source: host(b.pinned[64:128]), Target: host(got)},
			))
			want := slices.Concat(bytes.Repeat([]byte{2, 2, 3, 0x84}, 4), []byte{1, 0xaa, 0xaa, 0xaa, 1, 2},
				bytes.Repeat([]byte{0xcc, 0xbb}, 3), []byte{0x11, 0xff, 0xee, 0xdd, 7, 7, 7, 7}, weights[:28])
			if !bytes.Equal(got, want) {
				t.Errorf("with %v:\n got %x\nwant %x", options, got, want)
			}
			check(b.close())
			b.wantNoLeak()
		}
	})
}

func TestAddressesHave64Bits(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t, "hollow 1").newBench(nil)
		b.memory = must(b.device.(hal.Allocator).Allocate(20 << 30))
		dispatch := b.addAt(3096878592, 9)
		dispatch.Bindings[1] = b.at(1<<32+64, 16)
		check(b.run(dispatch,
			&hal.Fill{Target: b.at(1<<32, 1<<32+1), PatternSize: 1},
			&hal.Copy{Source: b.at(0, 5<<30), Target: b.at(15<<30, 5<<30)}))
		wantText(t, strings.Join(b.trace(""), "\n"), "add grid=4x1x1 block=1x1x1 shared=0 args +3096878592 +4294967360 9\n",
			"fill gpu=1 bytes=4294967297 offset=4294967296\n", "copy gpu=1 bytes=5368709120 ")
	})
}

func TestEmptyBindings(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		e := must(b.device.LoadExecutable(t.Context(), hal.Source{Format: v.Format, Data: gputest.Executable(t, "reduce", v.Magic)}))
		check(b.run(&hal.Dispatch{Executable: e, Grid: [3]uint32{1, 1, 1}, Bindings: []hal.Range{{}, b.at(benchBytes, 0), b.at(0, 4)}}))
		wantText(t, b.trace("launch")[0], "args 0 +1048576 +0")
	})
}

// image returns the image of the kernel "add", to wrap in other ways.
func (m *machine) image() []byte {
	data := m.add()
	start := bytes.Index(data, []byte(map[string]string{"hip": "\x7fELF", "cuda": "//\n// Generated"}[m.Name]))
	return data[start:][:binary.LittleEndian.Uint32(data[start-4:])]
}

// withShared returns an executable whose "add" asks for shared memory at launch, and takes no arguments from core.
func (m *machine) withShared(size uint32) []byte {
	return gputest.Build(m.Magic, m.image(), 1, gputest.Export{Name: "add", Block: [3]uint32{1, 1, 1}, SharedMemory: size})
}

func TestSharedMemory(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		load := func(data []byte) hal.Executable {
			return must(b.device.LoadExecutable(t.Context(), hal.Source{Format: v.Format, Data: data}))
		}
		// The compiler asks CUDA for it at launch, and puts it in the code object for HIP.
		reduce := load(gputest.Executable(t, "reduce", v.Magic))
		size := reduce.Info().Exports[0].SharedMemory
		check(b.run(&hal.Dispatch{Executable: reduce, Grid: [3]uint32{1, 1, 1}, Bindings: make([]hal.Range, 3)}))
		if size == 0 {
			t.Error("the reduction has no shared memory")
		}
		wantText(t, b.trace("launch")[0], fmt.Sprintf(" shared=%d ", map[string]int64{"cuda": size}[v.Name]))

		// More than CUDA gives unasked. HIP modules from 3.5 and earlier can have such a size too.
		check(b.run(b.addAt(0, 0), &hal.Dispatch{Executable: load(b.withShared(60000)), Grid: [3]uint32{4, 1, 1}}))
		wantText(t, b.trace("launch")[2], " shared=60000 ")

		if got := load(b.withShared(1 << 20)).Info().Exports[0].SharedMemory; got != 1<<20 {
			t.Errorf("core is told of %d bytes, so it cannot refuse them", got)
		}
	})
}

func TestBadCode(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t, fmt.Sprint("chip ", v.otherChip))
		_, err := m.tryBench(nil, m.add())
		wantError(t, err, hal.Incompatible, "compiled for "+v.compiledFor, "is a "+v.otherName, v.advice)

		m = v.newMachine(t)
		m.failOnce(v.Symbols.ModuleLoad, abi.NoBinaryForGPU)
		_, err = m.tryBench(nil, m.add())
		wantError(t, err, hal.Incompatible, "code for "+v.compiledFor+" on "+v.chip)

		m = v.newMachine(t)
		b, err := m.tryBench(nil, gputest.Build(v.Magic, m.image(), 1, gputest.Export{Name: "absent", Block: [3]uint32{1, 1, 1}}))
		wantError(t, err, hal.NotFound, "kernel absent", v.Symbols.ModuleGetFunction)
		check(b.close())
		m.wantNoLeak()
	})
	_, err := vendors[1].newMachine(t).tryBench(nil, gputest.Build("CDA1", []byte("nonsense"), 1))
	wantError(t, err, hal.InvalidArgument, "CUDA_ERROR_INVALID_PTX (218)", "ptxas fatal: this is not whole PTX")
}

func TestLongWorkSleepsAndNeverFillsTheQueue(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t, "kernel_us 200").newBench(nil)
		if got := must(b.countTo(1500)); got != 1500 {
			t.Errorf("%d dispatches ran", got)
		}
		if b.calls(v.Symbols.EventSynchronize) == 0 || b.calls(v.Symbols.StreamSynchronize) != 0 {
			t.Error("the wait did not sleep")
		}
		quick := v.newMachine(t).newBench(hal.Options{"spin": fmt.Sprint(int64(time.Minute))})
		if got := must(quick.countTo(1)); got != 1 || quick.calls(v.Symbols.EventSynchronize) != 0 {
			t.Errorf("%d dispatches ran, and a wait within the time to spin slept", got)
		}
	})
}

func TestCancellationStopsLaunches(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t, "kernel_us 1000").newBench(nil)
		go func() {
			for len(b.trace("launch")) == 0 {
				time.Sleep(time.Millisecond)
			}
			b.cancel.Store(1)
		}()
		must(b.countTo(20000))
		if launched := len(b.trace("launch")); launched == 20000 {
			t.Errorf("all %d were launched", launched)
		}
		check(b.close()) // The mock checks that nothing is still under way.
	})
}

func TestAnyThreadMayCall(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		b, first := m.newBench(nil), must(v.Open(t.Context(), m.settings("0", nil, nil)))
		source := hal.Source{Format: v.Format, Data: m.add()}
		var group sync.WaitGroup
		for _, device := range slices.Repeat([]hal.Device{first, b.device}, 4) {
			group.Go(func() {
				for range 50 {
					check(must(device.(hal.Allocator).Allocate(64)).Close())
					check(must(device.(hal.Pinner).Pin(make([]byte, 64))).Close())
					check(must(device.LoadExecutable(t.Context(), source)).Close())
				}
			})
		}
		if got := must(b.countTo(300)); got != 300 {
			t.Errorf("%d dispatches ran", got)
		}
		group.Wait()
		check(errors.Join(first.Close(), b.close()))
		m.wantNoLeak()
	})
}

func (b *bench) typicalCall(dispatches int) *hal.Submission {
	commands := []hal.Command{&hal.Fill{Target: b.at(0, 64), PatternSize: 4}, &hal.Copy{Source: host(b.pinned[:16]), Target: b.at(0, 16)}}
	commands = append(commands, slices.Repeat([]hal.Command{b.addAt(0, 1), &hal.Barrier{}}, dispatches)...)
	return &hal.Submission{Commands: append(commands, &hal.Copy{Source: b.at(0, 16), Target: host(b.pinned[:16])}), Cancel: &b.cancel}
}

func TestExecuteAllocatesNothing(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t, "quiet 1").newBench(nil)
		work := b.typicalCall(300)
		if got := testing.AllocsPerRun(20, func() { check(b.device.Execute(work)) }); got != 0 {
			t.Errorf("%v allocations", got)
		}
	})
}

// BenchmarkLaunch includes the mock's own checks, so it bounds the driver's cost from above.
func BenchmarkLaunch(b *testing.B) {
	const dispatches = 100
	gpu := vendors[1].newMachine(b, "quiet 1").newBench(nil)
	work := gpu.typicalCall(dispatches)
	for b.Loop() {
		check(gpu.device.Execute(work))
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*dispatches), "ns/launch")
}
