package core_test

import (
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core"
)

var (
	// flags are the bits of flagBytes, lowest first.
	flags     = []bool{true, false, true, true, false, false, false, true, false, false, false, false, true, true, true, false}
	flagWords = []int32{1, 0, 1, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 1, 0}
	flagBytes = []uint8{0x8D, 0x70}
)

func TestOddWidthIntegers(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		ctx := t.Context()
		m := load(t, open(t, device), features+"odd_widths.vmfb")
		narrow := must(m.Call(ctx, "narrow", []int64{1, -2, 31, -32}))(t)
		wantTensor[int8](t, narrow.Tensor(0), 1, -2, 31, -32)
		wantTensor[uint8](t, narrow.Tensor(0), 1, 62, 31, 32)
		wantTensor[int32](t, narrow.Tensor(1), 1, -2, 31, -32)
		wantTensor[int64](t, narrow.Tensor(2), 1, -2, 31, -32)
		wantError(t, errorOf(core.Read[int16](ctx, narrow.Tensor(0))), core.ErrInvalidArgument, "i6", "int16")
		wantCall(t, m, "sum", []int64{3, -6, 93, -96}, narrow...)
		wantCall(t, m, "sum", []int64{1 - 1<<23, 1<<32 - 1, -1, 0}, []int8{1, 0, -1, 0}, []int32{-1 << 23, 0, 0, 0}, []int64{0, 1<<32 - 1, 0, 0})
		wantCall(t, m, "middle", []uint16{4095, 2048}, []uint16{0, 4095, 2048, 0})
		wantError(t, errorOf(m.Call(ctx, "twice", []int8{0, 0, 64, 0})), core.ErrInvalidArgument, "element 2 is 64", "i6")

		check(t, core.Update(ctx, narrow.Tensor(0), func(values []int8) { values[1]-- }))
		wantTensor[core.Raw](t, narrow.Tensor(0), 1, 0x3D, 31, 0x20)
		wantError(t, core.Write(ctx, narrow.Tensor(0), []int8{-33, 0, 0, 0}), core.ErrInvalidArgument, "element 0 is -33")
		wantCall(t, m, "twice", []int8{2, -6, -2, 0}, must(narrow.Tensor(0).Download(ctx))(t))
	})
}

func TestPackedBooleans(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		ctx := t.Context()
		m := load(t, open(t, device), features+"packed_booleans.vmfb")
		plain := must(m.Device().Upload(ctx, core.ArrayOf(flags)))(t)
		packed := must(m.Call(ctx, "bits", flagBytes))(t).Tensor(0)
		wantTensor(t, packed, flags...)
		for _, name := range []string{"widen", "widen_bytes"} {
			for _, arg := range []any{flags, plain, packed, must(packed.Download(ctx))(t)} {
				wantCall(t, m, name, flagWords, arg)
			}
			wantCall(t, m, name, make([]int32, 16), core.Array{Type: core.Bool, Shape: []int{16}})
		}
		wantError(t, errorOf(m.Call(ctx, "widen", flags[:8])), core.ErrInvalidArgument, "16xi1")
		wantCall(t, m, "lowest_bit", []core.Raw{0}, []uint8{0xFE})

		check(t, core.Update(ctx, packed, slices.Reverse[[]bool]))
		reversed := slices.Clone(flagWords)
		slices.Reverse(reversed)
		wantCall(t, m, "widen", reversed, packed)
	})
}

func TestQueuedWorkDoesNotBlockToPackBooleans(t *testing.T) {
	ctx := t.Context()
	rt := open(t, localSync)
	m := load(t, rt, features+"packed_booleans.vmfb")
	widen := function(t, m, "widen")
	plain := must(m.Device().Upload(ctx, core.ArrayOf(flags)))(t)
	gate := rt.NewSemaphore("gate").At(1)
	wantError(t, errorOf(widen.Start(ctx, gate, nil, plain)), core.ErrFailedPrecondition, "packed booleans", "[]bool")

	packed := must(function(t, m, "bits").Start(ctx, gate, nil, flagBytes))(t)
	fromPacked := must(widen.Start(ctx, nil, nil, packed[0]))(t)
	fromSlice := must(widen.Start(ctx, gate, nil, flags))(t)
	check(t, gate.Signal())
	fromPlain := must(widen.Start(ctx, gate, nil, plain))(t)
	for _, results := range []core.Results{fromPacked, fromSlice, fromPlain} {
		wantTensor(t, results.Tensor(0), flagWords...)
	}
}

func TestBooleansPackedByACompilerFlag(t *testing.T) {
	m := load(t, open(t, localSync), features+"packed_booleans_flag.vmfb")
	wantCall(t, m, "widen", flagWords, flags)
	wantCall(t, m, "narrow", flags, flagWords)
	wantCall(t, m, "widen", flagWords, must(m.Call(t.Context(), "narrow", flagWords))(t)...)
	wantError(t, errorOf(m.Call(t.Context(), "dynamic", flags)), core.ErrInvalidArgument, "reads them packed", "static shape")
}

func TestQueueCopyRefusesBooleansOfTheOtherForm(t *testing.T) {
	ctx := t.Context()
	m := load(t, open(t, localSync), features+"packed_booleans.vmfb")
	d := m.Device()
	lone := must(m.Call(ctx, "lowest_bit", []uint8{0xFE}))(t).Tensor(0)
	packed := must(m.Call(ctx, "bits", flagBytes))(t).Tensor(0)
	for _, source := range []*core.Tensor{lone, packed} {
		plain := must(d.NewTensor(ctx, core.Bool, source.Shape()...))(t)
		wantError(t, d.QueueCopy(ctx, nil, nil, plain, source), core.ErrInvalidArgument, "packed", "core.Write")
	}
	bytes := must(d.NewTensor(ctx, core.U8, len(flagBytes)))(t)
	check(t, d.QueueCopy(ctx, nil, nil, bytes, packed))
	wantTensor(t, bytes, flagBytes...)
}

func TestLargeConversionsEndWithTheirContext(t *testing.T) {
	const count = 3 << 20 // The copy itself is one step, so only the conversion can notice.
	i6 := must(core.ParseElementType("i6"))(t)
	tensor := must(open(t, localSync).Devices()[0].NewTensor(t.Context(), i6, count))(t)
	wantError(t, core.Write(endsMidway(t), tensor, make([]int8, count)), core.ErrCancelled, "converting")
	wantError(t, errorOf(core.Read[int8](endsMidway(t), tensor)), core.ErrCancelled, "converting")
}
