package core_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
)

func TestCallsGiveRightResults(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		rt := open(t, device)
		wantCall(t, load(t, rt, cases+"double4.vmfb"), "main", []float32{2, 4, 6, 8}, four)
		wantCall(t, load(t, rt, cases+"empty_input.vmfb"), "main", []float32{}, []float32{})
		wantCall(t, load(t, rt, cases+"async_chain_ok.vmfb"), "main", []float32{8, 16, 24, 32, 40, 48}, []float32{1, 2, 3, 4, 5, 6})
		wantCall(t, load(t, rt, cases+"stack_1mib.vmfb"), "main", []int32{77}, []int32{77})
		wantCall(t, load(t, rt, features+"uses_library.vmfb", core.WithLibrary(features+"library.vmfb")), "main", []float32{5, 18, 39, 68}, four)
		if results := must(load(t, rt, cases+"tall_grid.vmfb").Call(t.Context(), "main"))(t); results[0] != int32(75599) {
			t.Errorf("tall_grid gave %v", results)
		}
	})
}

func TestInProcessDriverNeedsNoProcess(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-task", InProcess: true})
	wantCall(t, load(t, rt, cases+"double4.vmfb"), "main", []float32{2, 4, 6, 8}, four)
	if pids := rt.Devices()[0].Status().PIDs; len(pids) != 0 {
		t.Errorf("it has processes %v", pids)
	}
}

func TestLoadBytesAtAnyAlignmentKeepsNoReference(t *testing.T) {
	rt, module := open(t), must(os.ReadFile(digits))(t)
	for offset := range 3 {
		data := append(make([]byte, offset), module...)[offset:]
		m := must(rt.LoadBytes(t.Context(), data))(t)
		clear(data)
		wantCall(t, m, "classify", []int32{7}, seven)
	}
}

func TestFunctionsDescribeThemselves(t *testing.T) {
	rt := open(t)
	f := function(t, load(t, rt, fenced), "increment")
	want := []core.Param{{Name: "input0", Kind: core.KindTensor, Type: core.I32, Shape: []int{core.Dynamic}, Ranked: true}}
	if !f.Async() || !reflect.DeepEqual(f.Inputs(), want) || f.String() != "increment(input0: ?xi32) -> (output0: ?xi32)" {
		t.Errorf("got %v, async %v, inputs %+v", f, f.Async(), f.Inputs())
	}
	// This one has no declaration, so its types can only come from its own code.
	if got := function(t, load(t, rt, cases+"async_chain_ok.vmfb"), "main").String(); got != "main(input0: 2x3xf32) -> (output0: 2x3xf32)" {
		t.Errorf("got %s", got)
	}
}

func TestBadArgumentsNameWhatWasExpected(t *testing.T) {
	rt := open(t)
	double, values := load(t, rt, cases+"double4.vmfb"), load(t, rt, features+"values.vmfb")
	closed := must(rt.Devices()[0].NewTensor(t.Context(), core.F32, 4))(t)
	closed.Close()
	foreign := must(open(t).Devices()[0].NewTensor(t.Context(), core.F32, 4))(t)
	cycle := []any{nil}
	cycle[0] = cycle
	for _, c := range []struct {
		module   *core.Module
		name     string
		args     []any
		kind     error
		fragment string
	}{
		{double, "mian", nil, core.ErrNotFound, `did you mean "main"`},
		{double, "main", nil, core.ErrInvalidArgument, "takes 1 arguments, but 0 were given"},
		{double, "main", []any{four[:3]}, core.ErrInvalidArgument, "3 values do not make a 4xf32"},
		{double, "main", []any{[]float64{1, 2, 3, 4}}, core.ErrInvalidArgument, "expected 4xf32, but got 4xf64"},
		{double, "main", []any{core.ArrayOf(four, 2, 2)}, core.ErrInvalidArgument, "expected 4xf32, but got 2x2xf32"},
		{double, "main", []any{core.ArrayOf(four[:2], 4)}, core.ErrInvalidArgument, "takes 16 bytes, but 8 were given"},
		{double, "main", []any{[]int{1, 2, 3, 4}}, core.ErrInvalidArgument, "a Go []int cannot be passed"},
		{double, "main", []any{"text"}, core.ErrInvalidArgument, "got a vm.buffer"},
		{double, "main", []any{nil}, core.ErrInvalidArgument, "null"},
		{double, "main", []any{(*core.Tensor)(nil)}, core.ErrInvalidArgument, "nil"},
		{double, "main", []any{closed}, core.ErrFailedPrecondition, "closed"},
		{double, "main", []any{foreign}, core.ErrInvalidArgument, "another runtime"},
		{values, "scalars", []any{1 << 40, 1, 1, 1}, core.ErrInvalidArgument, "out of range"},
		{values, "scalars", []any{1.5, 1, 1, 1}, core.ErrInvalidArgument, "1.5 is not an i32"},
		{values, "scalars", []any{1, 1, 1e300, 1}, core.ErrInvalidArgument, "out of range"},
		{values, "unwrap", []any{cycle}, core.ErrInvalidArgument, "nested"},
	} {
		wantError(t, errorOf(c.module.Call(t.Context(), c.name, c.args...)), c.kind, c.fragment)
	}
	wantCall(t, double, "main", []float32{2, 4, 6, 8}, four)
}

func TestEveryKindOfValuePassesBothWays(t *testing.T) {
	ctx, m := t.Context(), load(t, open(t), features+"values.vmfb")
	if got := must(m.Call(ctx, "scalars", -1, 1<<40, 2.5, 3))(t); !reflect.DeepEqual(got, core.Results{int32(-1), int64(1 << 40), float32(2.5), 3.0}) {
		t.Errorf("scalars gave %v", got)
	}
	if got := must(m.Call(ctx, "bytes", "abc"))(t); got[0] != int64(3) || string(got[1].(core.Bytes)) != "abc" {
		t.Errorf("bytes gave %v", got)
	}
	list := must(m.Call(ctx, "wrap", 5, four))(t)
	unwrapped := must(m.Call(ctx, "unwrap", list[0]))(t)
	list.Close()
	if unwrapped[0] != int32(5) {
		t.Errorf("unwrap gave %v", unwrapped)
	}
	wantTensor(t, unwrapped.Tensor(1), four...)
	wantTensor(t, must(m.Call(ctx, "buffer", []uint8{1, 2}))(t)[0].(core.Buffer).Tensor, uint8(1), 2)
}

func TestTensorsAreFilledInPlaceAndServeAsOutputStorage(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		ctx, m := t.Context(), load(t, open(t, device), features+"values.vmfb")
		input, storage := must(m.Device().NewTensor(ctx, core.F32, 4))(t), must(m.Device().NewTensor(ctx, core.F32, 4))(t)
		wantTensor(t, input, float32(0), 0, 0, 0)
		check(t, core.Update(ctx, input, func(values []float32) { copy(values, four) }))
		must(m.Call(ctx, "into", input, storage))(t).Close()
		wantTensor(t, storage, float32(2), 4, 6, 8)
		check(t, core.Write(ctx, storage, four))
		check(t, core.View(ctx, storage, func(raw []core.Raw) {
			if len(raw) != 16 || raw[3] != 0x3F {
				t.Errorf("the bytes are %x", raw)
			}
		}))
		wantError(t, errorOf(core.Read[int32](ctx, storage)), core.ErrInvalidArgument, "holds f32")
		wantError(t, core.Write(ctx, storage, four[:1]), core.ErrInvalidArgument, "16 bytes")
	})
}

func TestResultFeedsAnotherModuleWithoutACopy(t *testing.T) {
	rt := open(t)
	first, second := load(t, rt, cases+"double4.vmfb"), load(t, rt, cases+"double4.vmfb")
	result := must(first.Call(t.Context(), "main", four))(t).Tensor(0)
	check(t, first.Close())
	wantError(t, errorOf(first.Call(t.Context(), "main", four)), core.ErrFailedPrecondition, "closed")
	before := rt.Devices()[0].Status().MemoryAllocated
	wantCall(t, second, "main", []float32{4, 8, 12, 16}, result)
	if grown := rt.Devices()[0].Status().MemoryAllocated - before; grown != 256 {
		t.Errorf("the call allocated %d bytes, not just its result's block", grown)
	}
}

func TestBuffersCrossBetweenAnyTwoDevices(t *testing.T) {
	for _, pair := range [][2]core.DeviceConfig{{localSync, localTask}, {localSync, private}, {private, localSync}, {private, private}} {
		rt := open(t, pair[:]...)
		m := load(t, rt, cases+"two_devices.vmfb")
		wantCall(t, m, "main", []float32{4, 16, 36, 64}, four)
		there := must(rt.Devices()[1].Upload(t.Context(), core.ArrayOf(four)))(t)
		wantCall(t, load(t, rt, cases+"double4.vmfb"), "main", []float32{2, 4, 6, 8}, there)
		here := must(rt.Devices()[0].NewTensor(t.Context(), core.F32, 4))(t)
		check(t, rt.Devices()[1].QueueCopy(t.Context(), nil, nil, here, there))
		wantTensor(t, here, four...)
	}
	wantError(t, errorOf(open(t).Load(t.Context(), cases+"two_devices.vmfb")), core.ErrIncompatible, "needs 2 local devices", `"back" found no match`)
}

func TestCallsFromManyGoroutines(t *testing.T) {
	rt := open(t)
	stateless, stateful := load(t, rt, fenced), load(t, rt, features+"stateful.vmfb")
	if stateless.Stateful() || !stateful.Stateful() {
		t.Fatal("the modules are taken for the wrong kinds")
	}
	const callers, calls = 16, 100
	var group sync.WaitGroup
	for caller := range int32(callers) {
		group.Go(func() {
			for i := range int32(calls) {
				results, err := stateless.Call(t.Context(), "increment", []int32{caller, i})
				got, readErr := core.Read[int32](t.Context(), results.Tensor(0))
				if err = errors.Join(err, readErr, errorOf(stateful.Call(t.Context(), "add", []int32{1, 2}))); err != nil || got[0] != caller+1 || got[1] != i+1 {
					t.Errorf("got %v, %v", got, err)
				}
				results.Close()
			}
		})
	}
	group.Wait()
	clone := must(stateful.Clone(t.Context()))(t)
	wantCall(t, stateful, "add", []int32{100 + callers*calls, 200 + 2*callers*calls}, []int32{0, 0})
	check(t, stateful.Close())
	wantCall(t, clone, "add", []int32{101, 202}, []int32{1, 2})
}

func TestClosingFreesAllMemory(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		rt := open(t, device)
		m := load(t, rt, features+"stateful.vmfb")
		wantCall(t, m, "add", []int32{101, 202}, []int32{1, 2})
		must(m.Call(t.Context(), "add", []int32{1, 2}))(t) // Never closed.
		check(t, m.Close())
		eventually(t, "all memory is free", func() bool {
			runtime.GC()
			return rt.Devices()[0].Status().MemoryInUse == 0
		})
	})
}

func TestParametersAreMappedAndWrittenOnlyOnRequest(t *testing.T) {
	rt, original := open(t), cases+"inputs/net.irpa"
	defer rt.Close() // Before its files are removed.
	reference := must(load(t, rt, features+"parameters_load.vmfb", core.WithParameters("net", original)).Call(t.Context(), "main", make([]float32, 4)))(t)
	bias := must(core.Read[float32](t.Context(), reference.Tensor(0)))(t)
	reference.Close()
	if rt.Devices()[0].Status().MemoryInUse != 0 {
		t.Error("the parameter was copied")
	}
	wantCall(t, load(t, open(t, private), features+"parameters_load.vmfb", core.WithParameters("net", original)), "main", bias, make([]float32, 4))
	wantError(t, errorOf(rt.Load(t.Context(), cases+"missing_parameters.vmfb", core.WithParameters("other", original))),
		core.ErrNotFound, `"bias"`, `"net"`, "16 bytes", "--parameters=net=", "other")

	path := filepath.Join(t.TempDir(), "net.irpa")
	check(t, os.WriteFile(path, must(os.ReadFile(original))(t), 0o600))
	if _, err := load(t, rt, features+"parameters_scatter.vmfb", core.WithParameters("net", path)).Call(t.Context(), "main", four); err == nil {
		t.Fatal("a read-only file was written")
	}
	must(load(t, rt, features+"parameters_scatter.vmfb", core.WithWritableParameters("net", path)).Call(t.Context(), "main", four))(t)
	wantCall(t, load(t, rt, cases+"missing_parameters.vmfb", core.WithParameters("net", path)), "main", []float32{2, 4, 6, 8}, four)
}

func TestMappedFileThatChangesIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large.vmfb")
	check(t, os.WriteFile(path, append(must(os.ReadFile(digits))(t), make([]byte, 5<<20)...), 0o600))
	m := must(open(t).Load(t.Context(), path))(t)
	wantCall(t, m, "classify", []int32{7}, seven)
	check(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
	if runtime.GOOS != "windows" { // It refuses to cut a mapped file short.
		check(t, os.Truncate(path, 100))
	}
	if _, err := m.Call(t.Context(), "classify", seven); detail[*core.Error](t, err).Code.Error() != "DATA_LOSS" {
		t.Errorf("got %v", err)
	}
}

func TestHostModuleStandsInForALibrary(t *testing.T) {
	rt, broken := open(t), errors.New("the library is broken")
	with := func(square any) core.LoadOption {
		return core.WithHostModule("library", map[string]any{"square": square})
	}
	m := load(t, rt, features+"uses_library.vmfb", with(func(ctx context.Context, x *core.Tensor) (core.Array, error) {
		values, err := core.Read[float32](ctx, x)
		for i := range values {
			values[i] *= values[i]
		}
		if err == nil && values[0] == 0 {
			err = broken
		}
		return core.ArrayOf(values), err
	}))
	wantCall(t, m, "main", []float32{5, 18, 39, 68}, four)
	wantError(t, errorOf(m.Call(t.Context(), "main", make([]float32, 4))), broken, "library.square")
	wantError(t, errorOf(rt.Load(t.Context(), features+"uses_library.vmfb", with(func(int32) {}))), core.ErrIncompatible, "(i32)")
	wantError(t, errorOf(rt.Load(t.Context(), features+"uses_library.vmfb", with(func(chan int) {}))), core.ErrInvalidArgument, "chan int")
}

func TestGridPastTheLimitIsRefused(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: private.Driver, Options: map[string]string{"grid_limit": "65535"}})
	needAMD64(t)
	m, err := rt.Load(t.Context(), cases+"tall_grid.vmfb")
	if err == nil {
		_, err = m.Call(t.Context(), "main")
	}
	wantError(t, err, core.ErrOutOfRange, "75600", "Y axis", "65535", detail[*core.DispatchError](t, err).Dispatch)
}

func TestProfileHasCallsQueuesAndDispatches(t *testing.T) {
	rt := open(t)
	m := load(t, rt, cases+"double4.vmfb")
	rt.StartProfile()
	wantCall(t, m, "main", []float32{2, 4, 6, 8}, four)
	var got []string
	for _, span := range rt.StopProfile() {
		got = append(got, fmt.Sprint(span.Kind, " ", span.Name, " ", span.Duration > 0))
	}
	if want := []string{"queue main true", "dispatch main_dispatch_0_elementwise_4_f32 true", "call main true"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestConstantsAreWritableOnlyOnRequest(t *testing.T) {
	const path = "testdata/overwrites_constant.vmfb"
	rt := open(t)
	wantError(t, errorOf(load(t, rt, path).Call(t.Context(), "main")), core.ErrDeviceLost, "wrote to a constant")
	m := load(t, rt, path, core.WithWritableConstants())
	must(m.Call(t.Context(), "main"))(t)
	if m.Stateful() {
		t.Error("constants are taken for state")
	}
}
