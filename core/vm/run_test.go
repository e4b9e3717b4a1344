package vm_test

import (
	"context"
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/vm"
	bc "github.com/ireerun/ireerun/internal/bytecode"
	bt "github.com/ireerun/ireerun/internal/bytecode/bytecodetest"
	"github.com/ireerun/ireerun/internal/status"
)

// forEachVersion runs a test on a module of each bytecode version.
func forEachVersion(t *testing.T, test func(t *testing.T, m *machine)) {
	for release, version := range map[string]int{"3.1": 15, "3.10": 16, "3.14": 17} {
		t.Run(release, func(t *testing.T) {
			m := start(t, read(t, "testdata/behaviour-"+release+".vmfb"))
			if major, _ := m.Module().BytecodeVersion(); major != version {
				t.Fatalf("got bytecode %d, want %d", major, version)
			}
			test(t, m)
		})
	}
}

func TestResults(t *testing.T) {
	const big, emptyHash = int64(1<<40 + 5), int64(0x726FDB47DD0E0E31) // The first of SipHash's test vectors.
	forEachVersion(t, func(t *testing.T, m *machine) {
		for _, c := range []struct {
			name       string
			args, want []any
		}{
			{"triangle", []any{int64(100_000)}, []any{int64(5_000_050_000)}},
			{"mixed", []any{-1, big, float32(2.5), math.Pi}, []any{math.Pi, float32(2.5), big, -1}},
			{"choose", []any{0}, []any{int64(1<<32 + 1), 10}},
			{"choose", []any{1}, []any{int64(-5), 20}},
			{"choose", []any{-1}, []any{int64(9), -1}},
			{"accumulate", []any{big}, []any{int64(0)}},
			{"accumulate", []any{big}, []any{big}},
			{"constants", []any{int64(1)}, []any{-2, 254, 7}},
			{"buffers", []any{int64(9), int64(2), 0xABCD}, []any{int64(9), int64(0xABCDABCD0000), 1, emptyHash}},
			{"lists", []any{3, 2, -130}, []any{3, 126, int64(-130)}},
			{"variadic", []any{1, big}, []any{2000 + 3*(1+big+3)}},
			{"optional", []any{0}, []any{0}},
		} {
			if got, err := m.call(c.name, c.args...); err != nil || !slices.Equal(got, values(c.want...)) {
				t.Errorf("%s%v = %v, %v; want %v", c.name, c.args, got, err, values(c.want...))
			}
		}
	})
}

func TestFaults(t *testing.T) {
	forEachVersion(t, func(t *testing.T, m *machine) {
		for _, c := range []struct {
			name string
			args []any
			code status.Code
			text string
		}{
			{"constants", []any{int64(4)}, status.OutOfRange, "1 bytes at offset 4, but the buffer length is 4"},
			{"constants", []any{int64(-1)}, status.OutOfRange, "at offset -1"},
			{"scribble", []any{int64(0), 1}, status.PermissionDenied, "read-only"},
			{"buffers", []any{int64(8), int64(math.MinInt64), 0}, status.OutOfRange, "-9223372036854775808 elements"},
			{"buffers", []any{int64(1 << 40), int64(0), 0}, status.ResourceExhausted, "limit is 1073741824"},
			{"buffers", []any{int64(-1), int64(0), 0}, status.ResourceExhausted, "for a buffer"},
			{"lists", []any{-1, 0, 0}, status.ResourceExhausted, "for a list"},
			{"lists", []any{2, 2, 0}, status.OutOfRange, "index 2 is out of bounds"},
			{"optional", []any{1}, status.NotFound, "host.absent"},
			{"keep", []any{vm.NewList()}, status.InvalidArgument, "expected a !vm.buffer, but the ref is a !vm.list"},
		} {
			_, err := m.call(c.name, c.args...)
			wantError(t, err, c.code, c.text, "\n  in "+c.name)
		}
		_, err := m.call("triangle")
		wantError(t, err, status.InvalidArgument, "(i64) -> i64", "0 arguments")
	})
}

// one returns a module whose main is one operation.
func one(op bc.Op) []byte {
	inputs, output, _ := strings.Cut(op.Layout(), ">")
	var fields []any
	slot := 0
	for _, letter := range inputs {
		width := 1 + int(bc.ClassOf(byte(letter)))
		slot += slot % width
		fields = append(fields, slot)
		slot += width
	}
	var code bt.Code
	code.Block()
	code.Op(op, append(fields, 8)...)
	code.Op(bc.Return, bt.List{8})
	return bt.Module{Functions: []bt.Function{{Name: "main", Signature: "0" + inputs + "_" + output, Code: code}}}.File()
}

// These are the cases in which the obvious Go is wrong. The large suite compares every operation with stock IREE.
func TestSurprisingOperations(t *testing.T) {
	nan := float32(math.NaN())
	for _, c := range []struct {
		op   bc.Op
		args []any
		want any
	}{
		{bc.CastF32SI32, []any{float32(-2.5)}, -3},
		{bc.CastF32UI32, []any{float32(3e9)}, 3_000_000_000},
		{bc.CastF64SI32, []any{16777217.0}, 16777216},
		{bc.CastF32SI64, []any{nan}, int64(math.MinInt64)},
		{bc.CastF32UI64, []any{float32(0x1.8p63)}, int64(-1 << 62)},
		{bc.RemF32, []any{float32(5), float32(3)}, float32(-1)},
		{bc.MinF32, []any{float32(1), nan}, float32(1)},
		{bc.MaxF64, []any{1.0, math.NaN()}, 1.0},
		{bc.CmpNEF32O, []any{nan, nan}, 1},
		{bc.CmpLTF32U, []any{nan, nan}, 1},
		{bc.RoundF32Even, []any{float32(2.5)}, float32(2)},
		{bc.FMAF64, []any{1 + 0x1p-30, 1 - 0x1p-30, -1.0}, 0.0},
		{bc.FPowIF32, []any{float32(-2), int64(-3)}, float32(-0.125)},
		{bc.FPowIF64, []any{-1.0, int64(1<<53 + 1)}, -1.0},
		{bc.ShlI32, []any{1, 33}, 2},
		{bc.ShrI64S, []any{int64(-8), 65}, int64(-4)},
		{bc.RemI32S, []any{math.MinInt32, -1}, 0},
		{bc.DivI64U, []any{int64(1 << 33), int64(1 << 32)}, int64(2)},
		{bc.AbsI32, []any{math.MinInt32}, math.MinInt32},
	} {
		if got, err := start(t, one(c.op)).call("main", c.args...); err != nil || got[0] != values(c.want)[0] {
			t.Errorf("%s%v = %#x, %v; want %v", c.op.Name(), c.args, got[0].Bits, err, c.want)
		}
	}
}

func TestDivisionFaults(t *testing.T) {
	ops := []bc.Op{bc.DivI32S, bc.DivI32U, bc.RemI32S, bc.RemI32U, bc.DivI64S, bc.DivI64U, bc.RemI64S, bc.RemI64U}
	for _, op := range ops {
		_, err := start(t, one(op)).call("main", 1, 0)
		wantError(t, err, status.InvalidArgument, "division by zero")
	}
	_, err := start(t, one(bc.DivI64S)).call("main", int64(math.MinInt64), int64(-1))
	wantError(t, err, status.OutOfRange, "overflow")
	_, err = start(t, read(t, cases+"div_zero_vm.vmfb")).call("main", 9, 0)
	wantError(t, err, status.InvalidArgument, "in main at ", "div_zero_vm.mlir:7:")
}

func TestRecursionIsBounded(t *testing.T) {
	m := start(t, read(t, cases+"vm_recursion.vmfb"))
	_, err := m.call("main", 2_000_000_000)
	wantError(t, err, status.ResourceExhausted, "VM stack overflow", "in main at ", "repeated 9999 more times")
	if got, err := m.call("main", 9_000); err != nil || got[0].Bits != 9_000 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestEndlessLoopStopsWithItsContext(t *testing.T) {
	m := start(t, read(t, cases+"vm_loop_forever.vmfb"))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	m.thread.Context = ctx
	_, err := m.call("main", 0)
	wantError(t, err, status.DeadlineExceeded, "in main at ", "vm_loop_forever.mlir:")
}

func TestRefsAreReleasedOnEveryPath(t *testing.T) {
	refused := errors.New("refused")
	forEachVersion(t, func(t *testing.T, m *machine) {
		for _, c := range []struct {
			touch func(*vm.Thread, []vm.Value) error
			want  error
		}{
			{func(*vm.Thread, []vm.Value) error { return nil }, nil},
			{func(*vm.Thread, []vm.Value) error { return refused }, refused},
			{func(*vm.Thread, []vm.Value) error { panic("oh") }, status.Internal},
			{func(_ *vm.Thread, results []vm.Value) error { results[0].Bits = 5; return nil }, status.NotFound},
			{func(_ *vm.Thread, results []vm.Value) error { results[0].Bits = 31; return nil }, status.Unknown},
		} {
			a, dropA := watched(t)
			b, dropB := watched(t)
			m.touch = c.touch
			results, err := m.call("outer", 0, a, b)
			if !errors.Is(err, c.want) || (err == nil && results[0].Ref != b) {
				t.Fatalf("got %v, %v; want %v", results, err, c.want)
			}
			if err == nil {
				results[0].Ref.Release()
			}
			dropA()
			dropB()
		}
	})
}

func TestErrorsCarryTheStack(t *testing.T) {
	m := start(t, read(t, withSourceMaps))
	refused := errors.New("refused")
	var site vm.Site
	m.touch = func(thread *vm.Thread, _ []vm.Value) error {
		site = thread.Site()
		if got, err := m.call("triangle", int64(3)); err != nil || got[0].Bits != 6 || thread.Site() != site {
			t.Errorf("a nested call gave %v, %v", got, err)
		}
		return refused
	}
	_, err := m.call("outer", 0, nil, nil)
	want := regexp.MustCompile(
		`^refused\n  in host.touch\n  in (inner at .*behaviour.mlir:\d+:\d+)\n  in outer at .*mlir:\d+:\d+$`)
	match := want.FindStringSubmatch(err.Error())
	if match == nil || match[1] != site.String() || site.Function() != "inner" {
		t.Errorf("got %q at %v", err, site)
	}
	if failure, ok := errors.AsType[*vm.Error](err); !ok || failure.Import != "host.touch" || len(failure.Stack) != 2 {
		t.Errorf("got %#v", err)
	}
}

func TestALoneSourceMapBelongsToTheLastFunction(t *testing.T) {
	m := start(t, read(t, newest))
	m.touch = func(*vm.Thread, []vm.Value) error { return status.Aborted }
	_, err := m.call("outer", 0, nil, nil)
	wantError(t, err, status.Aborted, "in behaviour:13\n  in outer at behaviour.mlir:")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	m.thread.Context = ctx
	_, err = m.call("triangle", int64(1<<60))
	if !errors.Is(err, context.Canceled) || !strings.HasSuffix(err.Error(), "in triangle") {
		t.Errorf("got %v", err)
	}
}

func TestGlobalsHoldRefs(t *testing.T) {
	forEachVersion(t, func(t *testing.T, m *machine) {
		_, _ = m.call("triangle", int64(1))
		if m.thread.StoredGlobal || !m.Module().WritesGlobals() {
			t.Error("wrong about stores")
		}
		buffer, drop := watched(t)
		if _, err := m.call("keep", buffer); err != nil || !m.thread.StoredGlobal {
			t.Fatal("the store was not noted: ", err)
		}
		var seen []vm.Ref
		m.VisitGlobals(func(ref vm.Ref) { seen = append(seen, ref) })
		if !slices.Equal(seen, []vm.Ref{buffer}) {
			t.Errorf("visited %v", seen)
		}
		m.Close()
		drop()
	})
}

func TestChangingAGlobalListCountsAsAStore(t *testing.T) {
	var initialize, change bt.Code
	initialize.Block()
	initialize.Op(bc.ListAlloc, uint32(0), 0, bt.Ref)
	initialize.Op(bc.GlobalStoreRef, uint32(0), uint32(1), bt.Ref)
	initialize.Op(bc.Return, bt.List{})
	change.Block()
	change.Op(bc.GlobalLoadRef, uint32(0), uint32(1), bt.Ref)
	change.Op(bc.ListResize, bt.Ref, 0)
	change.Op(bc.ListSetRef, bt.Ref, 1, bt.Ref) // The list now contains itself.
	change.Op(bc.Return, bt.List{})
	module := bt.Module{
		Types:      []string{"!vm.opaque", "!vm.list<?>"},
		GlobalRefs: 1,
		Functions:  []bt.Function{{Name: "__init", Code: initialize}},
	}
	if mustLoad(t, module.File()).WritesGlobals() {
		t.Error("__init counts as a store")
	}
	module.Functions = append(module.Functions, bt.Function{Name: "change", Signature: "0ii_v", Code: change})
	m := start(t, module.File())
	_, _ = m.call("__init")
	m.thread.StoredGlobal = false
	if _, err := m.call("change", 1, 0); err != nil {
		t.Fatal(err)
	}
	if !m.thread.StoredGlobal || !m.Module().WritesGlobals() {
		t.Error("the change does not count as a store")
	}
	visits := 0
	m.VisitGlobals(func(vm.Ref) { visits++ })
	if visits != 1 {
		t.Errorf("the list was visited %d times", visits)
	}
}

func TestDeepListsAreReleased(t *testing.T) {
	buffer, drop := watched(t)
	if _, err := start(t, read(t, newest)).call("nest", buffer, 100_000); err != nil {
		t.Fatal(err)
	}
	drop()
}

func TestCallsOverlap(t *testing.T) {
	m := start(t, read(t, newest))
	buffer, drop := watched(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			own := machine{Instance: m.Instance}
			for range 200 {
				got, err := own.call("constants", int64(0))
				if _, nestErr := own.call("nest", buffer, 2); err != nil || nestErr != nil || got[2].Bits != 7 {
					t.Error(got, err, nestErr)
				}
			}
		})
	}
	group.Wait()
	drop()
}

func TestWarmCallsDoNotAllocate(t *testing.T) {
	m := start(t, read(t, newest))
	m.thread.Context = t.Context()
	f := m.Module().Export("outer")
	buffer := vm.NewBuffer(nil, false)
	args := values(1, buffer, buffer)
	results := make([]vm.Value, 1)
	count := testing.AllocsPerRun(100, func() { _ = m.Call(&m.thread, f, args, results) })
	if count != 0 || results[0].Ref != buffer {
		t.Errorf("%v allocations, with the result %v", count, results)
	}
}

func TestTrace(t *testing.T) {
	m := start(t, one(bc.AddI64))
	var trace strings.Builder
	m.thread.Trace = &trace
	_, err := m.call("main", int64(-2), int64(5))
	const want = "[test.main+00000001]    %i8:9 = vm.add.i64 %i0:1(-2), %i2:3(5)\n" +
		"[test.main+00000008]    vm.return %i8:9(3)\n"
	if err != nil || trace.String() != want {
		t.Errorf("got %v:\n%s", err, &trace)
	}
}

func BenchmarkLoopOfAMillion(b *testing.B) {
	m := start(b, read(b, newest))
	for b.Loop() {
		_, _ = m.call("triangle", int64(1_000_000))
	}
}
