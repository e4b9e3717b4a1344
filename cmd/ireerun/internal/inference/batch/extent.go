package batch

import (
	"slices"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

// Extent is the size of a request, or of several once they are joined.
type Extent struct {
	Rows int
	// Bytes is what all the inputs take, padding included. The time of a call is taken to grow with it.
	Bytes int64

	lengths []int
	// inputs are one request's without their data, for their types and their fixed dimensions.
	inputs []core.Array
}

// Measure returns the extent of arguments that fit the function's types. It reports false if they must run alone:
// they are empty, or disagree with each other in a way that padding would hide from the model's own checks.
func (l *Layout) Measure(args []any) (Extent, bool) {
	e := Extent{lengths: make([]int, len(l.lengths)), inputs: make([]core.Array, len(args))}
	for i, arg := range args {
		array := arg.(core.Array)
		if len(array.Data) == 0 || isPacked(array.Type) || !agree(&e.Rows, array.Shape[0]) {
			return Extent{}, false
		}
		for dim, length := range l.inputs[i].lengths {
			if length != whole && !agree(&e.lengths[length], array.Shape[1+dim]) {
				return Extent{}, false
			}
		}
		e.Bytes += int64(len(array.Data))
		e.inputs[i] = core.Array{Type: array.Type, Shape: array.Shape}
	}
	return e, true
}

// agree sets a size that is still zero, and reports whether it is the given one.
func agree(size *int, given int) bool {
	if *size == 0 {
		*size = given
	}
	return *size == given
}

func isPacked(t core.ElementType) bool { return hostvalue.IsPacked(element.Type(t)) }

func widthOf(t core.ElementType) int { return hostvalue.CellSize(element.Type(t)) }

// Merge returns the extent of two when they are joined. It reports false if they cannot be.
func (l *Layout) Merge(a, b Extent) (Extent, bool) {
	if !slices.EqualFunc(a.inputs, b.inputs, func(x, y core.Array) bool { return x.Type == y.Type }) {
		return Extent{}, false
	}
	merged := Extent{Rows: a.Rows + b.Rows, lengths: make([]int, len(l.lengths)), inputs: a.inputs}
	for i, length := range l.lengths {
		if !length.padded && a.lengths[i] != b.lengths[i] {
			return Extent{}, false
		}
		merged.lengths[i] = max(a.lengths[i], b.lengths[i])
	}
	for i, input := range merged.inputs {
		size, err := element.ByteSize(element.Type(input.Type), merged.shape(l.inputs[i], input.Shape))
		if err != nil || size > mostBytes {
			return Extent{}, false
		}
		merged.Bytes += int64(size)
	}
	return merged, true
}

// mostBytes bounds one joined input, so that no sum of them overflows.
const mostBytes = 1 << 40

// shape returns that of a tensor at this extent. The dimensions that are whole come from like.
func (e Extent) shape(t tensor, like []int) []int {
	shape := slices.Clone(like)
	shape[0] = e.Rows
	for dim, length := range t.lengths {
		if length != whole {
			shape[1+dim] = e.lengths[length]
		}
	}
	return shape
}
