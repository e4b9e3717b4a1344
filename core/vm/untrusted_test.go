package vm_test

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"github.com/ireerun/ireerun/core/vm"
	bc "github.com/ireerun/ireerun/internal/bytecode"
	bt "github.com/ireerun/ireerun/internal/bytecode/bytecodetest"
	"github.com/ireerun/ireerun/internal/status"
)

// padded is a file that goes on for ever, as a sparse one can.
type padded []byte

func (p padded) ReadAt(data []byte, offset int64) (int, error) {
	copy(data, p[min(offset, int64(len(p))):])
	return len(data), nil
}

func loadUntrusted(file []byte) (*vm.Module, error) {
	return vm.Load(bc.Untrusted{ReaderAt: padded(file)}, 1<<40)
}

func mainOf(write func(*bt.Writer)) []byte {
	var w bt.Writer
	write(&w)
	w.Function("main")
	return w.File()
}

// runUntrusted calls main, which may import host.touch.
func runUntrusted(t *testing.T, thread *vm.Thread, file []byte, touch func(vm.Ref)) error {
	t.Helper()
	module, err := loadUntrusted(file)
	if err != nil {
		t.Fatal(err)
	}
	native := func(_ *vm.Thread, args, _ []vm.Value) error {
		touch(args[len(args)-1].Ref)
		return nil
	}
	instance, err := vm.Link(module, &vm.NativeModule{Name: "host", Functions: []vm.Native{
		{Name: "touch", Signature: "0r_v", Func: native},
		{Name: "touch", Signature: "0rr_v", Func: native},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return instance.Call(thread, module.Export("main"), nil, nil)
}

func TestAnUntrustedModuleHasSmallerTables(t *testing.T) {
	var returns bt.Code
	returns.Block()
	returns.Op(bc.Return, bt.List{})
	wide := bt.Function{Name: "f", Signature: "0" + strings.Repeat("i", 16000), Code: returns}
	described := bt.Function{Name: "f", Key: "key", Value: strings.Repeat("x", 3<<20), Code: returns}
	long := mainOf(func(w *bt.Writer) {
		for range 140 {
			w.Op(bc.Trace, strings.Repeat("x", 60000), bt.List{})
		}
	})
	for words, file := range map[string][]byte{
		"bytes of bytecode":         long,
		"entries in one table":      bt.Module{Types: slices.Repeat([]string{"i8"}, 1<<17+1)}.File(),
		"letters in its signatures": bt.Module{Functions: slices.Repeat([]bt.Function{wide}, 9)}.File(),
		"bytes of reflection data":  bt.Module{Functions: []bt.Function{described}}.File(),
	} {
		mustLoad(t, file)
		_, err := loadUntrusted(file)
		wantError(t, err, status.ResourceExhausted, words, "the limit in a sandbox")
	}
	large := bt.Module{}.File()
	large[3] = 5 // The top byte of its length.
	_, err := loadUntrusted(large)
	wantError(t, err, status.ResourceExhausted, "bytes of tables and code")
}

func TestAnUntrustedModuleHasASmallerHeap(t *testing.T) {
	err := runUntrusted(t, new(vm.Thread), mainOf(func(w *bt.Writer) { w.Zeros(128 << 20) }), nil)
	wantError(t, err, status.ResourceExhausted, "limit is 134217728")
}

func TestTheHostReadsFewOfAnUntrustedModulesConstants(t *testing.T) {
	module, err := loadUntrusted(bt.Module{Constants: []int64{1 << 20, 256 << 20}}.File())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := module.Rodata()[0].Bytes(); err != nil {
		t.Fatal(err)
	}
	_, err = module.Rodata()[1].Bytes()
	wantError(t, err, status.ResourceExhausted, "the limit in a sandbox")
}

func TestAFrameDoesNotKeepTheArgumentsOfAnEarlierCall(t *testing.T) {
	file := mainOf(func(w *bt.Writer) {
		buffer, null := w.Zeros(5<<20), w.Null()
		w.Call("host.touch", "0rr_v", null, buffer)
		w.Op(bc.ConstRefZero, buffer)
		w.Call("host.touch", "0r_v", null)
	})
	var freed weak.Pointer[vm.Buffer]
	err := runUntrusted(t, new(vm.Thread), file, func(ref vm.Ref) {
		if ref != nil {
			freed = weak.Make(ref.(*vm.Buffer))
			return
		}
		runtime.GC()
		if freed.Value() != nil {
			t.Error("a buffer that no longer counts against the heap is still reachable")
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestLongListsOfRegistersUseFuel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	registers := slices.Repeat(bt.List{bt.Ref}, 8000)
	for name, body := range map[string]func(*bt.Writer){
		"discard": func(w *bt.Writer) { w.Op(bc.DiscardRefs, registers) },
		"trace":   func(w *bt.Writer) { w.Op(bc.Trace, "", registers) },
		"moves": func(w *bt.Writer) {
			w.Op(bc.Branch)
			w.EdgeToNext(registers)
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := mainOf(func(w *bt.Writer) { w.Repeat(100, func(int) { body(w) }) })
			wantError(t, runUntrusted(t, &vm.Thread{Context: ctx}, file, nil), status.Cancelled)
		})
	}
}

func TestStoringAGlobalDoesNotWalkWhatIsGlobalAlready(t *testing.T) {
	file := mainOf(func(w *bt.Writer) {
		many := w.Keep(1000, func() int { return w.List(0) })
		w.Repeat(1000, func(int) { w.Op(bc.GlobalStoreRef, uint32(0), bt.AnyType, w.Keep(1, func() int { return many })) })
	})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if err := runUntrusted(t, new(vm.Thread), file, nil); err != nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 5<<20 { // Each walk allocates for the lists that it meets.
		t.Errorf("the stores allocated %d bytes", allocated)
	}
}

func TestAnErrorHasOnlyTheStartOfALongName(t *testing.T) {
	failure := vm.Error{Err: bytes.ErrTooLarge, Stack: []vm.Frame{{Function: strings.Repeat("x", 1<<20)}}}
	if size := len(failure.Error()); size > 2000 {
		t.Errorf("the text has %d bytes", size)
	}
}
