package hostvalue

import (
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/element"
)

var (
	approximate = Tolerance{element.F32: {Absolute: 1e-4, Relative: 1e-5}}
	rightGrid   = f32Tensor([]int{2, 4}, 1, 2, 3, 4, 5, 6, 7, 8)
	wrongGrid   = f32Tensor([]int{2, 4}, 1, 2, 3, 4, 5.5, 6, 17, 8)
)

const gridDifference = `2 of 8 elements differ by more than 0.0001 + 1e-05 * |expected|
  worst at [1,2]: expected 7, actual 17, off by 10
    index  expected  actual
    [0,1]         2       2
    [0,2]         3       3
    [0,3]         4       4
    [1,0]         5     5.5  <- differs
    [1,1]         6       6
    [1,2]         7      17  <- differs
    [1,3]         8       8`

func TestMismatchReport(t *testing.T) {
	var out, details strings.Builder
	matched, err := Compare(&out, &details, []Value{rightGrid}, []Value{wrongGrid}, approximate)
	if matched || err != nil {
		t.Fatalf("matched %t, %v", matched, err)
	}
	const wantOut = `[FAILED] result[0]: element at index 4 (5.5) does not match the expected (5); expected that the view is equal to contents of a view of 2x4xf32
  expected:
2x4xf32=[1 2 3 4][5 6 7 8]
  actual:
2x4xf32=[1 2 3 4][5.5 6 17 8]
`
	if out.String() != wantOut || details.String() != "result[0]: "+gridDifference+"\n" {
		t.Errorf("got:\n%s%s", &out, &details)
	}
}

func TestDifference(t *testing.T) {
	if got, err := Difference(rightGrid, wrongGrid, approximate); got != gridDifference || err != nil {
		t.Errorf("got %v:\n%s", err, got)
	}
	near := f32Tensor([]int{2, 4}, 1.00005, 2, 3, 4, 5, 6, 7, 8)
	if got, err := Difference(rightGrid, near, approximate); got != "" || err != nil {
		t.Errorf("tensors within the margin gave %v:\n%s", err, got)
	}
	short := f32Tensor([]int{2, 4}, 1, 2, 3)
	if _, err := Difference(short, rightGrid, approximate); err == nil {
		t.Error("a view larger than its buffer was compared")
	}
}
