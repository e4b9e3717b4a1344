//go:build (linux || windows) && amd64

package cpu_test

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu"
)

// openOffering returns a device whose one kernel takes over the export offer_running_sum_v1.
func openOffering(t *testing.T, workers int, plan func(cpu.Offer) (cpu.Plan, error)) *fixture {
	t.Helper()
	module := must(os.ReadFile("../../examples/kernel/testdata/running_sum.vmfb"))
	start := bytes.Index(module, []byte("\x7fELF"))
	if start < 0 {
		t.Fatal("the module holds no ELF file")
	}
	source := hal.Source{Format: cpu.Describe().Formats[0], Data: module[start:]}
	f := &fixture{Device: must(cpu.Open(withWorkers(workers), cpu.Config{Kernels: []cpu.Kernel{{Name: "running_sum_v1", Plan: plan}}}))}
	f.code = must(f.LoadExecutable(t.Context(), source))
	t.Cleanup(func() {
		check(t, f.code.Close())
		check(t, f.Close())
	})
	return f
}

func (f *fixture) offer(constants ...uint32) *hal.Dispatch {
	return f.dispatch("offer_running_sum_v1", 1, constants, make([]uint32, 1))
}

func TestMalformedKernelsAreRefused(t *testing.T) {
	plan := func(cpu.Offer) (cpu.Plan, error) { return cpu.Plan{}, nil }
	for want, kernel := range map[string]cpu.Kernel{
		`named ""`:       {Plan: plan},
		`named "a__b"`:   {Name: "a__b", Plan: plan},
		`named "Add"`:    {Name: "Add", Plan: plan},
		"a1 has no Plan": {Name: "a1"},
	} {
		_, err := cpu.NewProvider("p", []cpu.Kernel{kernel}).Open(t.Context(), hal.Settings{})
		if !errors.Is(err, hal.InvalidArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEachPartRunsOnceWithItsScratch(t *testing.T) {
	var runs [1000]atomic.Int32
	f := openOffering(t, 3, func(offer cpu.Offer) (cpu.Plan, error) {
		size := int(offer.Constants[1])
		return cpu.Plan{Parts: int(offer.Constants[0]), Scratch: size, Run: func(part int, scratch []byte) error {
			if len(scratch) != size || uintptr(unsafe.Pointer(unsafe.SliceData(scratch)))%uintptr(os.Getpagesize()) != 0 {
				return errors.New("the scratch is not as planned")
			}
			runs[part].Add(1)
			return nil
		}}, nil
	})
	check(t, f.run(f.offer(1000, 100), f.offer(0, 0), &hal.Barrier{}, f.offer(1000, 1<<20)))
	for part := range runs {
		if got := runs[part].Load(); got != 2 {
			t.Fatalf("part %d ran %d times in two dispatches", part, got)
		}
	}
}

func TestCommandsBeforeAFailedPlanRun(t *testing.T) {
	f := openOffering(t, 2, func(cpu.Offer) (cpu.Plan, error) { return cpu.Plan{}, errors.New("refused") })
	words := make([]uint32, 2)
	fill := func(i int) *hal.Fill { return &hal.Fill{Target: bytesOf(words[i : i+1]), Pattern: 7, PatternSize: 4} }
	err := f.run(fill(0), f.offer(), fill(1))
	if at, ok := errors.AsType[*hal.CommandError](err); !ok || at.Command != 1 || words[0] != 7 || words[1] != 0 {
		t.Errorf("got %v, and the fills left %v", err, words)
	}
}

func TestATakeoverAllocatesNothing(t *testing.T) {
	plan := cpu.Plan{Parts: 2, Run: func(int, []byte) error { return nil }}
	f := openOffering(t, 1, func(cpu.Offer) (cpu.Plan, error) { return plan, nil })
	work := &hal.Submission{Commands: []hal.Command{f.offer(), &hal.Barrier{}, f.offer()}, Cancel: &f.cancel}
	if got := testing.AllocsPerRun(100, func() { check(t, f.Execute(work)) }); got != 0 {
		t.Errorf("a submission makes %v allocations", got)
	}
}
