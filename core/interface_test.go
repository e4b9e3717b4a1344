package core_test

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
)

const described = features + "interface.vmfb"

func row(values ...int64) core.Array { return core.ArrayOf(values, 1, len(values)) }

func TestAStoredInterfaceNamesTheSignature(t *testing.T) {
	m := load(t, open(t), described)
	for name, want := range map[string]string{
		"main":     "main(ids: batch x length x i64, mask: batch x length x i64) -> (found: batch x ? x i64)",
		"brighten": "brighten(image/pixels:0: 2xui8, change.1: 2xi8) -> (sum: 2xui8, bits: 2xui8)",
	} {
		if got := function(t, must(m.Clone(t.Context()))(t), name).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	ids := function(t, m, "main").Inputs()[0]
	if !slices.Equal(ids.DimNames, []string{"batch", "length"}) || ids.Sign != "signed" || ids.String() != "ids: batch x length x i64" {
		t.Errorf("got %#v", ids)
	}
}

func TestAnUnreadableInterfaceFailsTheLoad(t *testing.T) {
	needAMD64(t)
	rt := open(t)
	loadWith := func(from, to string) error {
		return errorOf(rt.LoadBytes(t.Context(), bytes.ReplaceAll(must(os.ReadFile(described))(t), []byte(from), []byte(to))))
	}
	wantError(t, loadWith(`"version":1`, `"version":2`), core.ErrUnimplemented, "version 2", "upgrade")
	wantError(t, loadWith(`"max":4`, `"max":x`), core.ErrInvalidArgument, "ireerun.interface of main is damaged")
}

func TestInputsByName(t *testing.T) {
	m := load(t, open(t), described)
	wantCall(t, m, "main", []int64{20, 0}, core.Named{"mask": row(1, 0), "ids": row(1, 4)})
	for want, args := range map[string][]any{
		`no input "idz"; did you mean "ids"?`: {core.Named{"idz": row(1), "mask": row(1)}},
		`no input "more"`:                     {core.Named{"ids": row(1), "mask": row(1), "more": 1}},
		`"mask" is missing`:                   {core.Named{"ids": row(1)}},
		"only argument":                       {row(1), core.Named{"mask": row(1)}},
	} {
		wantError(t, errorOf(m.Call(t.Context(), "main", args...)), core.ErrInvalidArgument, want)
	}
}

func TestBoundsRefuseACallBeforeAnyKernelRuns(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		m := load(t, open(t, device), described)
		for want, args := range map[string][2]core.Array{
			"(ids: batch x length x i64): element [0,1] is 1099511627776, but must be from 0 to 4": {row(4, farIndex), row(1, 1)},
			"element [0,0] is -1":                                                {row(-1), row(1)},
			"dimension 1 (length) is 5, but must be at most 4":                   {row(0, 0, 0, 0, 0), row(1, 1, 1, 1, 1)},
			"length is 2 in dimension 1 of ids, but 1 in dimension 1 of mask":    {row(0, 0), row(1)},
			"is 9223372036854775808, but must be from -9223372036854775808 to 9": {row(0), core.ArrayOf([]uint64{1 << 63}, 1, 1)},
		} {
			wantError(t, errorOf(m.Call(t.Context(), "main", args[0], args[1])), core.ErrInvalidArgument, want)
			ids := must(m.Device().Upload(t.Context(), args[0]))(t)
			mask := must(m.Device().Upload(t.Context(), args[1]))(t)
			wantError(t, errorOf(m.Call(t.Context(), "main", ids, mask)), core.ErrInvalidArgument, want)
		}
		wantCall(t, m, "main", []int64{10, 10}, core.Array{Type: core.I64, Shape: []int{1, 2}}, row(1, 1))
		if restarts := m.Device().Status().Restarts; restarts != 0 {
			t.Errorf("the device restarted %d times", restarts)
		}
	})
}

func TestStartChecksATensorOnceItIsReady(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		rt := open(t, device)
		m := load(t, rt, described)
		lookUp := function(t, m, "main")
		gate := rt.NewSemaphore("gate")
		defer gate.Close()
		zeros := must(lookUp.Start(t.Context(), gate.At(1), nil, row(1, 1), row(0, 0)))(t).Tensor(0)
		twenty := must(lookUp.Start(t.Context(), gate.At(1), nil, row(1, 1), row(0, 1)))(t).Tensor(0)
		good := must(lookUp.Start(t.Context(), nil, nil, zeros, row(1, 2)))(t).Tensor(0)
		bad := must(lookUp.Start(t.Context(), nil, nil, twenty, row(1, 1)))(t).Tensor(0)
		wantError(t, errorOf(lookUp.Call(within(t, time.Millisecond), twenty, row(1, 1))), core.ErrDeadlineExceeded)
		check(t, gate.At(1).Signal())
		wantTensor(t, good, int64(10), 20)
		const refusal = "argument 0 of main (ids: batch x length x i64): element [0,1] is 20"
		wantError(t, errorOf(bad.Download(t.Context())), core.ErrInvalidArgument, refusal)
		wantError(t, errorOf(lookUp.Call(t.Context(), twenty, row(1, 1))), core.ErrInvalidArgument, refusal)

		// A wait that nobody will signal is still found behind a check.
		stuck := must(lookUp.Start(t.Context(), gate.At(2), nil, zeros, row(1, 1)))(t).Tensor(0)
		gate.Close()
		wantError(t, errorOf(stuck.Download(t.Context())), core.ErrDeadlock)
	})
}

func TestSignsAreKept(t *testing.T) {
	m := load(t, open(t), described)
	change := must(m.Device().Upload(t.Context(), core.ArrayOf([]int8{100, -1})))(t)
	results := must(m.Call(t.Context(), "brighten", []uint8{100, 200}, change))(t)
	sum := must(results.Tensor(0).Download(t.Context()))(t)
	if sum.Type != core.U8 || !slices.Equal(sum.Data, []byte{200, 199}) || results.Tensor(1).Type() != core.U8 {
		t.Errorf("got %v with %v, and %v", sum, sum.Data, results.Tensor(1))
	}
	// The argument that came back as unsigned is still signed, or its -1 would now be refused.
	wantCall(t, m, "brighten", []uint8{44, 198}, results.Tensor(0), change)
	wantCall(t, m, "brighten", []uint8{128, 3}, []int8{1, 2}, []uint8{127, 1})
	wantError(t, errorOf(m.Call(t.Context(), "brighten", []int8{1, -1}, change)),
		core.ErrInvalidArgument, "element [1] is -1, but must be from 0 to 255", "unsigned")
	wantError(t, errorOf(m.Call(t.Context(), "brighten", sum, results.Tensor(0))),
		core.ErrInvalidArgument, "element [0] is 200, but must be from -128 to 127")
}

func TestDeclaredBoundsKeepAModulesState(t *testing.T) {
	m := load(t, open(t), "testdata/tally.vmfb", core.WithInterface("add", core.Interface{
		Inputs: map[string]core.Declaration{"0": {Name: "table", Min: new(int64(1))}, "input1": {Name: "where", Min: new(int64(0)), Max: new(int64(4))}},
	}))
	wantCall(t, m, "add", []int32{10, 50}, core.Named{"table": table, "where": []int64{0, 4}})
	wantError(t, errorOf(m.Call(t.Context(), "add", table, []int64{0, farIndex})), core.ErrInvalidArgument, "where", "from 0 to 4")
	wantError(t, errorOf(m.Call(t.Context(), "add", core.Array{Type: core.I32, Shape: []int{5}}, []int64{0, 0})),
		core.ErrInvalidArgument, "element [0] is 0, but must be at least 1")
	wantCall(t, m, "add", []int32{20, 100}, table, []int64{0, 4})
}

func TestANumberIsCheckedByItsValue(t *testing.T) {
	m := load(t, open(t), fenced, core.WithInterface("search", core.Interface{
		Inputs: map[string]core.Declaration{"0": {Sign: "signed", Min: new(int64(1))}},
	}))
	wantError(t, errorOf(m.Call(t.Context(), "search", 0)), core.ErrInvalidArgument, "the value is 0, but must be at least 1")
	wantError(t, errorOf(m.Call(t.Context(), "search", uint32(1<<31))), core.ErrInvalidArgument, "is 2147483648, but must be from -2147483648")
}

func TestDeclarationsOverrideFieldByField(t *testing.T) {
	rt := open(t)
	m := load(t, rt, described, core.WithInterface("", core.Interface{
		Inputs: map[string]core.Declaration{"ids": {Name: "tokens", Max: new(int64(2))}},
		Dims:   map[string]core.Bounds{"length": {Min: new(int64(2))}},
	}))
	wantError(t, errorOf(m.Call(t.Context(), "main", row(0, 3), row(1, 1))), core.ErrInvalidArgument, "tokens: batch x length", "from 0 to 2")
	wantError(t, errorOf(m.Call(t.Context(), "main", row(0), row(1))), core.ErrInvalidArgument, "from 2 to 4")

	misfit := core.Interface{Inputs: map[string]core.Declaration{"ids": {Min: new(int64(5))}}}
	wantError(t, errorOf(rt.Load(t.Context(), described, core.WithInterface("main", misfit))),
		core.ErrInvalidArgument, "inputs.ids.min: the min of 5 is above the max of 4")
	wantError(t, errorOf(rt.Load(t.Context(), described, core.WithInterface("mian", misfit))), core.ErrNotFound, `did you mean "main"`)
}
