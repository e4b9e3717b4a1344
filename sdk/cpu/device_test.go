//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package cpu_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var barrier = &hal.Barrier{}

func TestEveryWorkgroupRunsOnce(t *testing.T) {
	grid := rapid.Custom(func(t *rapid.T) [3]uint32 {
		return [3]uint32{rapid.Uint32Range(1, 300).Draw(t, "x"), rapid.Uint32Range(1, 20).Draw(t, "y"), rapid.Uint32Range(1, 5).Draw(t, "z")}
	})
	eachPool(t, func(t *testing.T, f *fixture) {
		for seed := range 100 {
			var commands []hal.Command
			var counts [][]uint32
			for i, size := range rapid.SliceOfN(grid, 1, 12).Example(seed) {
				words := make([]uint32, size[0]*size[1]*size[2]+1)
				dispatch := f.dispatch("count", 0, nil, words)
				dispatch.Grid = size
				commands, counts = append(commands, dispatch), append(counts, words)
				if seed>>(i%6)&1 == 1 {
					commands = append(commands, barrier)
				}
			}
			check(t, f.run(commands...))
			for i, words := range counts {
				if at := slices.IndexFunc(words, func(n uint32) bool { return n != 1 }); at != len(words)-1 || words[at] != 0 {
					t.Fatalf("seed %d, dispatch %d of %d workgroups: the first wrong count is at %d", seed, i, len(words)-1, at)
				}
			}
		}
	})
}

func TestManyCommandsBetweenTwoBarriers(t *testing.T) {
	eachPool(t, func(t *testing.T, f *fixture) {
		words := make([]uint32, 2500)
		var commands []hal.Command
		for i := range words {
			commands = append(commands, f.dispatch("count", 1, nil, words[i:i+1]))
		}
		for round := range uint32(3) {
			check(t, f.run(commands...))
			if slices.Min(words) != round+1 || slices.Max(words) != round+1 {
				t.Fatalf("after %d rounds the counts are from %d to %d", round+1, slices.Min(words), slices.Max(words))
			}
		}
	})
}

func TestBarriersOrderCommands(t *testing.T) {
	eachPool(t, func(t *testing.T, f *fixture) {
		for _, size := range []uint32{1, 7, 3000, 40000} {
			a, b := make([]uint32, size), make([]uint32, size)
			commands := []hal.Command{barrier, &hal.Fill{Target: bytesOf(a), Pattern: 5, PatternSize: 4}, barrier, barrier}
			for range 100 {
				commands = append(commands, f.dispatch("reverse", size, nil, a, b), barrier, &hal.Copy{Source: bytesOf(b), Target: bytesOf(a)}, barrier)
			}
			check(t, f.run(commands...))
			if slices.Min(a) != 105 || slices.Max(a) != 105 {
				t.Fatalf("%d words: got values from %d to %d, want 105", size, slices.Min(a), slices.Max(a))
			}
		}
	})
}

func TestLargeFillsAndCopies(t *testing.T) {
	eachPool(t, func(t *testing.T, f *fixture) {
		const size = 9<<20 + 6
		source, target := make([]byte, size+1), make([]byte, size+1)
		from, to := hal.Range{Host: source[:size], Length: size}, hal.Range{Host: target[:size], Length: size}
		check(t, f.run(&hal.Fill{Target: from, Pattern: 0x0201, PatternSize: 2}, barrier, &hal.Copy{Source: from, Target: to}))
		if want := append(bytes.Repeat([]byte{1, 2}, size/2), 0); !bytes.Equal(source, want) || !bytes.Equal(target, want) {
			t.Fatal("wrong bytes")
		}
	})
}

func TestACopySeesTheWriteBeforeItWithoutABarrier(t *testing.T) {
	eachPool(t, func(t *testing.T, f *fixture) {
		const size = 9 << 20
		source, last := make([]byte, size), make([]byte, 1)
		read := &hal.Copy{Source: hal.Range{Host: source[size-1:], Length: 1}, Target: hal.Range{Host: last, Length: 1}}
		for value := range uint32(20) {
			check(t, f.run(&hal.Fill{Target: hal.Range{Host: source, Length: size}, Pattern: value, PatternSize: 1}, read))
			if last[0] != byte(value) {
				t.Fatalf("read %d after a fill with %d", last[0], value)
			}
		}
	})
}

func TestTheEarliestFailingWorkgroupIsReported(t *testing.T) {
	eachPool(t, func(t *testing.T, f *fixture) {
		for range 200 {
			before, after := []uint32{0}, []uint32{0}
			failing := f.dispatch("fail", 0, []uint32{(3*5+2)*7 + 6})
			failing.Grid = [3]uint32{7, 5, 9}
			err := f.run(f.dispatch("count", 1, nil, before), barrier, failing, barrier, f.dispatch("count", 1, nil, after))
			var where *hal.CommandError
			if !errors.As(err, &where) || !errors.Is(err, hal.Internal) || !strings.Contains(err.Error(), "7") {
				t.Fatalf("got %v", err)
			}
			if where.Command != 2 || *where.Workgroup != [3]uint32{6, 2, 3} || before[0] != 1 || after[0] != 0 {
				t.Fatalf("command %d, workgroup %v, ran before %v and after %v", where.Command, *where.Workgroup, before, after)
			}
		}
		check(t, f.run(f.dispatch("fail", 100, []uint32{100})))
	})
}

func TestGridPast64Bits(t *testing.T) {
	eachPool(t, func(t *testing.T, f *fixture) {
		dispatch := f.dispatch("fail", 0, []uint32{0})
		dispatch.Grid = f.Info().Limits.Grid
		if err := f.run(dispatch); !errors.Is(err, hal.OutOfRange) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestEachWorkerHasLocalMemory(t *testing.T) {
	eachPool(t, func(t *testing.T, f *fixture) { check(t, f.run(f.dispatch("local", 500, nil))) })
}

// While every worker is held in a kernel: the lanes say where, the collector runs, and cancelling starts nothing more.
func TestBreadcrumbsAndCancelling(t *testing.T) {
	const workers = 3
	settings := withWorkers(workers)
	// Real lanes are mapped too, which hides them from the race detector.
	page := must(native.Map(4096))
	t.Cleanup(func() { check(t, native.Unmap(page)) })
	settings.Lanes = unsafe.Slice((*hal.Lane)(unsafe.Pointer(&page[0])), workers-1)
	f := open(t, settings, embedded("v6.elf"))
	words := make([]uint32, 3)
	done := f.start(barrier, f.dispatch("wait", 3000, nil, words))
	eventually(t, "every worker is in a kernel", func() bool { return atomic.LoadUint32(&words[1]) == 1<<workers-1 })
	for range 3 {
		runtime.GC()
	}
	for i := range settings.Lanes {
		lane := &settings.Lanes[i]
		if lane.Command != 2 || lane.Workgroup != [3]uint32{uint32(i) * 1000, 0, 0} {
			t.Errorf("lane %d is at command %d, workgroup %v", i, lane.Command, lane.Workgroup)
		}
	}
	f.cancel.Store(1)
	atomic.StoreUint32(&words[2], 1)
	check(t, <-done)
	if words[0] != workers {
		t.Errorf("%d workgroups ran, want %d", words[0], workers)
	}
	for i, lane := range settings.Lanes {
		if lane.Command != 0 || lane.HasWorkgroup == 0 || lane.StackHigh-lane.StackLow != 16<<20 {
			t.Errorf("idle lane %d is %+v", i, lane)
		}
	}
}

func TestWarmExecuteAllocatesNothing(t *testing.T) {
	eachPool(t, func(t *testing.T, f *fixture) {
		words := make([]uint32, 1<<16)
		work := &hal.Submission{Cancel: &f.cancel, Commands: []hal.Command{
			&hal.Fill{Target: bytesOf(words), Pattern: 1, PatternSize: 4}, barrier,
			f.dispatch("count", 1, nil, words), barrier, f.dispatch("count", 1<<16, nil, words),
		}}
		// The race detector makes sync.Pool drop things at random, and purego has one.
		if count := testing.AllocsPerRun(50, func() { check(t, f.Execute(work)) }); count != 0 && !raceDetector {
			t.Fatalf("%v allocations", count)
		}
	})
}

func TestBadOptions(t *testing.T) {
	for name, value := range map[string]string{"workers": "256", "spin": "-1", "stack_size": "100"} {
		_, err := cpu.Open(hal.Settings{Options: hal.Options{name: value}}, cpu.Config{})
		if !errors.Is(err, hal.InvalidArgument) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s = %s: got %v", name, value, err)
		}
	}
	if _, err := cpu.Open(hal.Settings{Path: "1"}, cpu.Config{}); !errors.Is(err, hal.NotFound) {
		t.Errorf("a second CPU: got %v", err)
	}
}

// counter is an added format that does what the native kernels count and fail do.
type counter struct{}

func (counter) Info() hal.ExecutableInfo {
	return hal.ExecutableInfo{Exports: []hal.Export{{Name: "count"}}}
}
func (counter) Close() error { return nil }

func (counter) Run(thread *cpu.Thread, d *hal.Dispatch) error {
	for thread.Next() {
		id := thread.Workgroup()
		index := (id[2]*d.Grid[1]+id[1])*d.Grid[0] + id[0]
		if index == d.Constants[0] {
			return hal.Errorf(hal.OutOfRange, "as asked")
		}
		d.Bindings[0].Host[4*index]++
	}
	return nil
}

func TestAddedFormat(t *testing.T) {
	format := cpu.Format{Name: "counter", Load: func(context.Context, hal.Source) (cpu.Executable, error) { return counter{}, nil }}
	for _, workers := range []int{1, 3} {
		f := open(t, withWorkers(workers), hal.Source{Format: "counter"}, format)
		if !slices.Contains(f.Info().Formats, "counter") {
			t.Fatalf("the formats are %v", f.Info().Formats)
		}
		words := make([]uint32, 7*5*9)
		dispatch := f.dispatch("count", 0, []uint32{math.MaxUint32}, words)
		dispatch.Grid = [3]uint32{7, 5, 9}
		check(t, f.run(dispatch, barrier, dispatch))
		if slices.Min(words) != 2 || slices.Max(words) != 2 {
			t.Fatalf("the counts are %v", words)
		}
		dispatch.Constants[0] = (3*5+2)*7 + 6
		var where *hal.CommandError
		if err := f.run(barrier, dispatch); !errors.As(err, &where) || where.Command != 1 || *where.Workgroup != [3]uint32{6, 2, 3} {
			t.Fatalf("got %v at %+v", err, where)
		}
	}
}

func BenchmarkTinyDispatches(b *testing.B) {
	for name, size := range map[string][2]int{"3 on 1 worker": {3, 1}, "3 on 2 workers": {3, 2}, "1000 on 1 worker": {1000, 1}, "1000 on 2 workers": {1000, 2}} {
		b.Run(name, func(b *testing.B) {
			f := open(b, withWorkers(size[1]), embedded("v6.elf"))
			work := &hal.Submission{Cancel: &f.cancel}
			for range size[0] {
				work.Commands = append(work.Commands, f.dispatch("reverse", 4, nil, make([]uint32, 4), make([]uint32, 4)), barrier)
			}
			for b.Loop() {
				_ = f.Execute(work)
			}
		})
	}
}
