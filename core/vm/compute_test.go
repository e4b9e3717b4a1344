package vm

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"unsafe"
)

// Where compute is assembly, nothing else runs the branches of computeInGo, on which every other CPU depends.
func TestComputeInGoRunsALoopAsComputeDoes(t *testing.T) {
	file, err := os.ReadFile("testdata/behaviour-3.14.vmfb")
	if err != nil {
		t.Fatal(err)
	}
	module, err := Load(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		t.Fatal(err)
	}
	code := module.Export("triangle").code
	const count, sum = 1000, 500_500
	run := func(compute func(*word, int, bank) (*word, int)) (registers []uint64, refuellings int) {
		const fuel = 100
		registers = make([]uint64, code.Slots/2)
		registers[0] = count
		w := &module.programs[code.Index].words[0]
		for {
			var left int
			w, left = compute(w, fuel, bank{unsafe.Pointer(&registers[0])})
			if left >= 0 {
				return registers, refuellings
			}
			refuellings++
		}
	}
	got, gotRefuellings := run(computeInGo)
	want, wantRefuellings := run(compute)
	if !slices.Contains(got, sum) || !slices.Equal(got, want) {
		t.Errorf("got the registers %v, want %v with %d among them", got, want, sum)
	}
	if gotRefuellings == 0 || gotRefuellings != wantRefuellings {
		t.Errorf("the fuel ran out %d times, want %d and at least once", gotRefuellings, wantRefuellings)
	}
}
