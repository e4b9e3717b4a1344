package batch_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/batch"
	"github.com/ireerun/ireerun/core"
)

// param has a dynamic dimension for each name. "?" has no name, and "3" is fixed.
func param(name string, dims ...string) core.Param {
	p := core.Param{Name: name, Kind: core.KindTensor, Type: core.I16, Ranked: true}
	for _, dim := range dims {
		size := core.Dynamic
		if dim == "3" {
			size = 3
		}
		p.Shape = append(p.Shape, size)
		p.DimNames = append(p.DimNames, strings.Trim(dim, "?3"))
	}
	return p
}

func layoutOf(t *testing.T, inputs []core.Param, output core.Param, pads ...[]byte) *batch.Layout {
	t.Helper()
	layout, err := batch.NewLayout(inputs, []core.Param{output}, pads)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func TestEachRequestGetsBackWhatItPutIn(t *testing.T) {
	const pad = 0xEE
	x := param("x", "n", "height", "3", "width")
	layout := layoutOf(t, []core.Param{x}, x, []byte{pad, pad})
	size := rapid.IntRange(1, 4)
	check := rapid.Custom(func(t *rapid.T) bool {
		var requests [][]any
		var extents []batch.Extent
		var total batch.Extent
		ownBytes := 0
		for i := range size.Draw(t, "requests") {
			array := core.Array{Type: core.I16, Shape: []int{size.Draw(t, "n"), size.Draw(t, "height"), 3, size.Draw(t, "width")}}
			length := 2 * 3 * array.Shape[0] * array.Shape[1] * array.Shape[3]
			array.Data = rapid.SliceOfN(rapid.ByteMax(pad-1), length, length).Draw(t, "data")
			ownBytes += length
			extent, _ := layout.Measure([]any{array})
			requests = append(requests, []any{array})
			extents = append(extents, extent)
			if i > 0 {
				extent, _ = layout.Merge(total, extent)
			}
			total = extent
		}
		joined := layout.Join(total, requests)[0].(core.Array)
		right := layout.Check(0, total, joined) == nil && int64(len(joined.Data)) == total.Bytes &&
			strings.Count(string(joined.Data), "\xEE") == len(joined.Data)-ownBytes
		row := 0
		for i, request := range requests {
			got, want := layout.Cut(0, extents[i], row, joined), request[0].(core.Array)
			right = right && slices.Equal(got.Shape, want.Shape) && slices.Equal(got.Data, want.Data)
			row += extents[i].Rows
		}
		return right
	})
	for seed := range 200 {
		if !check.Example(seed) {
			t.Fatal("wrong with the seed", seed)
		}
	}
}

func TestWhatCannotJoin(t *testing.T) {
	zeros := func(t core.ElementType, rows, length int) any {
		return core.Array{Type: t, Shape: []int{rows, length}, Data: make([]byte, 2*rows*length)}
	}
	inputs := []core.Param{param("ids", "n", "length"), param("mask", "n", "length")}
	padded := layoutOf(t, inputs, param("y", "n", "length"), []byte{0, 0}, []byte{0, 0})
	for name, args := range map[string][]any{
		"lengths of one name differ": {zeros(core.I16, 1, 5), zeros(core.I16, 1, 6)},
		"rows differ":                {zeros(core.I16, 1, 5), zeros(core.I16, 2, 5)},
		"empty":                      {zeros(core.I16, 1, 0), zeros(core.I16, 1, 0)},
	} {
		if _, joins := padded.Measure(args); joins {
			t.Error(name, "and yet it joins")
		}
	}
	plain := layoutOf(t, inputs, param("y", "n", "?"), nil, nil)
	measure := func(t core.ElementType, length int) batch.Extent {
		extent, _ := plain.Measure([]any{zeros(t, 1, length), zeros(t, 1, length)})
		return extent
	}
	_, same := plain.Merge(measure(core.I16, 5), measure(core.I16, 5))
	_, otherLength := plain.Merge(measure(core.I16, 5), measure(core.I16, 6))
	_, otherSign := plain.Merge(measure(core.I16, 5), measure(core.U16, 5))
	if !same || otherLength || otherSign {
		t.Error("without pad values, only what is alike may join:", same, otherLength, otherSign)
	}
	if padded.Check(0, measure(core.I16, 5), zeros(core.I16, 1, 4).(core.Array)) == nil {
		t.Error("an output that is shorter than its name says was accepted")
	}
}

func TestAFunctionThatCannotBeBatchedIsExplained(t *testing.T) {
	ids, zero := param("ids", "n", "length"), []byte{0, 0}
	for want, test := range map[string]struct {
		second, output core.Param
		pads           [][]byte
	}{
		"there is fixed: 3xi16":      {param("fixed", "3"), ids, [][]byte{nil, nil}},
		"there is total: 0-d i16":    {ids, param("total"), [][]byte{nil, nil}},
		"has n at another place":     {ids, param("pairs", "n", "n"), [][]byte{nil, nil}},
		"only one has a pad value":   {param("mask", "n", "length"), ids, [][]byte{zero, nil}},
		"name of its dimension 1":    {ids, param("y", "n", "?"), [][]byte{zero, zero}},
		"padding cannot be cut from": {ids, param("y", "n", "half"), [][]byte{zero, zero}},
	} {
		_, err := batch.NewLayout([]core.Param{ids, test.second}, []core.Param{test.output}, test.pads)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPaddingPaysUpToHalfTheFixedCostOfACall(t *testing.T) {
	var cost batch.Cost
	if !cost.PaddingPays(1<<30) || cost.Expected(1<<30) != 0 {
		t.Error("nothing is known yet")
	}
	for _, fixed := range []time.Duration{3 * time.Millisecond, 50 * time.Millisecond} {
		for i := range 2000 {
			bytes := 100 + i%7*200
			cost.Observe(int64(bytes), fixed+time.Duration(bytes)*10*time.Microsecond)
		}
		even := int64(fixed / 2 / (10 * time.Microsecond))
		if !cost.PaddingPays(even*9/10) || cost.PaddingPays(even*11/10) {
			t.Errorf("padding should pay up to %d bytes", even)
		}
		if got := cost.Expected(10_000); (got - fixed - 100*time.Millisecond).Abs() > time.Millisecond {
			t.Errorf("a call of 10,000 bytes is expected to take %v", got)
		}
	}
}
