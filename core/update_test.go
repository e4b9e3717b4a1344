package core_test

import (
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core"
)

// copiesOf counts the copies that the devices run during use.
func copiesOf(rt *core.Runtime, use func()) int {
	rt.StartProfile()
	use()
	return len(slices.DeleteFunc(rt.StopProfile(), func(span core.Span) bool { return span.Kind != "copy" }))
}

func TestUpdatingANewTensorOnlyUploadsIt(t *testing.T) {
	rt := open(t, private)
	for _, name := range []string{"i8", "i6"} { // The second is staged.
		tensor := must(rt.Devices()[0].NewTensor(t.Context(), must(core.ParseElementType(name))(t), 3))(t)
		raise := func() { check(t, core.Update(t.Context(), tensor, func(values []int8) { values[1]++ })) }
		if first, second := copiesOf(rt, raise), copiesOf(rt, raise); first != 1 || second != 2 {
			t.Errorf("%s: the first update takes %d copies, and the second %d", name, first, second)
		}
		if got := must(core.Read[int8](t.Context(), tensor))(t); !slices.Equal(got, []int8{0, 2, 0}) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestUpdateSeesWhatATensorWasGiven(t *testing.T) {
	device := open(t, private).Devices()[0]
	uploaded := must(device.Upload(t.Context(), core.ArrayOf(four)))(t)
	copied := must(device.NewTensor(t.Context(), core.F32, 4))(t)
	check(t, device.QueueCopy(t.Context(), nil, nil, copied, uploaded))
	for _, tensor := range []*core.Tensor{copied, must(device.Upload(t.Context(), core.ArrayOf(four)))(t)} {
		check(t, core.Update(t.Context(), tensor, func(values []float32) {
			if !slices.Equal(values, four) {
				t.Errorf("got %v", values)
			}
		}))
	}
}
