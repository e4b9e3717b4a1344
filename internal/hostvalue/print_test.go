package hostvalue

import (
	"math"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/element"
)

func f32Tensor(shape []int, elements ...float32) Value {
	data := make([]byte, 4*len(elements))
	for i, value := range elements {
		Store(data, 32, i, uint64(math.Float32bits(value)))
	}
	return Value{Kind: Tensor, Layout: Layout{element.F32, shape}, Data: data}
}

func TestPrint(t *testing.T) {
	var out strings.Builder
	err := Print(&out, []Value{
		f32Tensor([]int{3, 2}, 1, 2, 3, 4, 5, 6),
		{Kind: List, Items: []Value{ScalarOf(element.I64, 1<<40), {}}},
		{Kind: Reference, TypeName: "hal.fence"},
	}, 3)
	const want = `result[0]: hal.buffer_view
3x2xf32=[1 2][3...][...]
result[1]: vm.list
child_list[0]: i64=1099511627776
child_list[1]: (null)

result[2]: hal.fence
(no printer)
`
	if err != nil || out.String() != want {
		t.Errorf("got %v:\n%s", err, &out)
	}
	if err := Print(&out, []Value{f32Tensor([]int{4}, 1, 2, 3)}, 3); err == nil {
		t.Error("a view larger than its buffer was printed")
	}
}

func TestPrintTensor(t *testing.T) {
	var out strings.Builder
	err := PrintTensor(&out, f32Tensor([]int{2, 3}, 1, 2, 3, 4, 5, 6))
	if want := "2x3xf32=[1 2 3][4 5 6]"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", &out, err, want)
	}
}
