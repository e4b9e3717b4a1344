package core_test

import (
	"context"
	"runtime"
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core"
	bc "github.com/ireerun/ireerun/internal/bytecode"
	bt "github.com/ireerun/ireerun/internal/bytecode/bytecodetest"
	"github.com/ireerun/ireerun/internal/signature"
)

func TestASandboxBoundsResultsThatShareABuffer(t *testing.T) {
	var w bt.Writer
	buffer := w.Zeros(90 << 20)
	w.Function("main", w.Keep(3, func() int { return buffer }))
	m := must(open(t, sandboxed(t, localSync)).LoadBytes(t.Context(), w.File()))(t)
	wantError(t, errorOf(m.Call(t.Context(), "main")), core.ErrOutOfMemory, "the limit in a sandbox")
}

func TestASandboxHoldsAModuleToLowerLimits(t *testing.T) {
	file := bt.Module{Types: slices.Repeat([]string{"i8"}, 1<<17+1)}.File()
	wantError(t, errorOf(open(t, sandboxed(t, localSync)).LoadBytes(t.Context(), file)), core.ErrOutOfMemory, "the limit in a sandbox")
}

func TestASignatureHasNoShapeThatNoTensorHas(t *testing.T) {
	var w bt.Writer
	zero := w.Const(0)
	w.Function("main", w.Call("hal.buffer_view.create", "0rIIiiCID_r", w.Null(), zero, zero, zero, zero, slices.Repeat(bt.Group{zero}, 1000)))
	m := must(open(t, localSync).LoadBytes(t.Context(), w.File()))(t)
	if rank := len(function(t, m, "main").Outputs()[0].Shape); rank != 0 {
		t.Errorf("the result has %d dimensions", rank)
	}
}

func TestASandboxBoundsTheCopiesForAHostSideKernel(t *testing.T) {
	var w bt.Writer
	zero := w.Const(0)
	buffer := w.Call("hal_inline.buffer.allocate", "0iI_rr", zero, w.Const(513<<20))
	storage := w.Call("hal_inline.buffer.storage", "0r_r", buffer)
	w.Call("vmvx.fill.2d.x32", "0irIIII_v", zero, storage, zero, zero, zero, zero)
	w.Function("main")
	m := must(open(t, sandboxed(t, localSync)).LoadBytes(t.Context(), w.File()))(t)
	wantError(t, errorOf(m.Call(t.Context(), "main")), core.ErrOutOfMemory, "the limit in a sandbox")
}

func TestReadingInterfacesEndsWithTheLoad(t *testing.T) {
	var w bt.Writer
	w.Function("main")
	w.Module.Functions[0].Key = signature.InterfaceKey
	w.Module.Functions[0].Value = `{"version": 1}`
	w.Call("host.cancel", "0v_v")
	w.Function("__init")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	host := core.WithHostModule("host", map[string]any{"cancel": func() { cancel() }})
	wantError(t, errorOf(open(t, localSync).LoadBytes(ctx, w.File(), host)), context.Canceled)
}

// A sandbox would count what the chain keeps, and in the end refuse it.
func TestAChainOfCallsKeepsNoEarlierOnes(t *testing.T) {
	increment := function(t, load(t, open(t, localSync), fenced), "increment")
	last := must(increment.Start(t.Context(), nil, nil, table))(t).Tensor(0)
	heapAfter := func(calls int) int64 {
		for range calls {
			next := must(increment.Start(t.Context(), nil, nil, last))(t).Tensor(0)
			last.Close()
			last = next
		}
		must(core.Read[int32](t.Context(), last))(t)
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(2000)
	if growth := heapAfter(10000) - before; growth > 8<<20 {
		t.Errorf("the heap grew by %d bytes", growth)
	}
	last.Close()
}

func TestASandboxedFallbackBringsTheLimitsToo(t *testing.T) {
	device := core.DeviceConfig{Driver: "missing", Fallback: []core.DeviceConfig{sandboxed(t, localSync)}}
	file := bt.Module{Types: slices.Repeat([]string{"i8"}, 1<<17+1)}.File()
	wantError(t, errorOf(open(t, device).LoadBytes(t.Context(), file)), core.ErrOutOfMemory, "the limit in a sandbox")
}

func TestAFenceThatAnotherCallTookOutlastsItsMaker(t *testing.T) {
	var w bt.Writer
	wait, signal := w.Ref(bc.AssignRef, bt.Ref), w.Ref(bc.AssignRef, bt.Ref|1)
	noFlags := w.Const(0)
	w.Op(bc.GlobalStoreRef, uint32(0), bt.AnyType, w.Call("hal.fence.join", "0ICrD_r", noFlags, bt.Group{wait, signal}))
	w.Call("hal.fence.await", "0iICrD_i", w.Const(-1), noFlags, bt.Group{wait})
	w.Call("hal.fence.signal", "0r_v", signal)
	w.Function("store")
	store := &w.Module.Functions[0]
	store.Signature, store.Key, store.Value = "0rr_v", "iree.abi.model", "coarse-fences"
	stored := w.Ref(bc.GlobalLoadRef, uint32(0), bt.AnyType)
	w.Op(bc.GlobalStoreRef, uint32(0), bt.AnyType, w.Null())
	w.Function("take", stored)

	rt := open(t, localSync)
	m := must(rt.LoadBytes(t.Context(), w.File()))(t)
	gate, storing := rt.NewSemaphore("gate"), function(t, m, "store")
	ended := make(chan error, 1)
	go func() { ended <- errorOf(storing.Start(t.Context(), gate.At(1), nil)) }()
	var fence *core.Fence
	eventually(t, "the fence is stored", func() bool {
		fence, _ = must(m.Call(t.Context(), "take"))(t)[0].(*core.Fence)
		return fence != nil
	})
	check(t, gate.At(1).Signal())
	check(t, <-ended)
	check(t, fence.Wait(t.Context()))
}
