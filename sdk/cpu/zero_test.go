//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package cpu_test

import (
	"context"
	"testing"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu"
)

// litterer counts the marks that it finds in its thread's scratch memory and on its stack, and leaves new ones.
type litterer struct {
	lanes []hal.Lane
	found int
}

func (l *litterer) Run(thread *cpu.Thread, _ *hal.Dispatch) error {
	stackTop := (*byte)(unsafe.Add(nil, l.lanes[thread.Index()].StackHigh-1))
	for _, mark := range []*byte{&must(thread.Scratch(100))[99], stackTop} {
		l.found += int(*mark)
		*mark = 1
	}
	return nil
}

func (*litterer) Info() hal.ExecutableInfo {
	return hal.ExecutableInfo{Exports: []hal.Export{{Name: "litter"}}}
}

func (*litterer) Close() error { return nil }

func TestZeroMemoryClearsStacksAndScratchBetweenSubmissions(t *testing.T) {
	for zeroed, want := range map[bool]int{false: 2, true: 0} {
		l := &litterer{lanes: make([]hal.Lane, 1)}
		format := cpu.Format{Name: "litter", Load: func(context.Context, hal.Source) (cpu.Executable, error) { return l, nil }}
		f := open(t, hal.Settings{Lanes: l.lanes, ZeroMemory: zeroed}, hal.Source{Format: format.Name}, format)
		for range 2 {
			check(t, f.run(f.dispatch("litter", 1, nil)))
		}
		if l.found != want {
			t.Errorf("with ZeroMemory %v, it found %d marks", zeroed, l.found)
		}
	}
}

func TestZeroMemoryLetsNoSubmissionsShareAThread(t *testing.T) {
	device := must(cpu.Open(hal.Settings{ZeroMemory: true}, cpu.Config{Concurrent: true}))
	defer device.Close()
	if got := device.(hal.Concurrent).MaxSubmissions(); got != 1 {
		t.Errorf("it executes %d at once", got)
	}
}
