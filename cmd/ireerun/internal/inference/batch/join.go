package batch

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

// Join returns the arguments of one call for several requests, whose merged extent is total.
func (l *Layout) Join(total Extent, requests [][]any) []any {
	args := make([]any, len(l.inputs))
	for i, input := range l.inputs {
		joined := core.Array{Type: total.inputs[i].Type, Shape: total.shape(input, total.inputs[i].Shape)}
		pad := input.pad
		if pad == nil {
			pad = make([]byte, widthOf(joined.Type))
		}
		joined.Data = bytes.Repeat(pad, count(joined.Shape))
		row := 0
		for _, request := range requests {
			own := request[i].(core.Array)
			copyCorner(fromRow(joined, row), own, own.Shape)
			row += own.Shape[0]
		}
		args[i] = joined
	}
	return args
}

// Check fails unless a batch's output has the shape from which each request's part can be cut.
func (l *Layout) Check(output int, total Extent, result core.Array) error {
	t := l.outputs[output]
	if len(result.Shape) != 1+len(t.lengths) || isPacked(result.Type) {
		return fmt.Errorf("output %d is a %v tensor, which cannot be cut", output, result)
	}
	if want := total.shape(t, result.Shape); !slices.Equal(result.Shape, want) {
		return fmt.Errorf("output %d has the shape %v, where the inputs call for %v", output, result.Shape, want)
	}
	return nil
}

// PartSize returns the bytes that Cut will take.
func (l *Layout) PartSize(output int, own Extent, result core.Array) int64 {
	return int64(count(own.shape(l.outputs[output], result.Shape)) * widthOf(result.Type))
}

// Cut returns a copy of one request's part of a checked output. Its rows begin at first.
func (l *Layout) Cut(output int, own Extent, first int, result core.Array) core.Array {
	part := core.Array{Type: result.Type, Shape: own.shape(l.outputs[output], result.Shape)}
	part.Data = make([]byte, l.PartSize(output, own, result))
	copyCorner(part, fromRow(result, first), part.Shape)
	return part
}

func count(shape []int) int { return hostvalue.Layout{Shape: shape}.Count() }

// fromRow returns an array whose data begins at that row. Its first dimension no longer holds.
func fromRow(a core.Array, row int) core.Array {
	a.Data = a.Data[row*count(a.Shape[1:])*widthOf(a.Type):]
	return a
}

// copyCorner copies the elements whose indices are all below corner.
func copyCorner(to, from core.Array, corner []int) {
	if slices.Equal(to.Shape[1:], from.Shape[1:]) {
		copy(to.Data, from.Data[:count(corner)*widthOf(from.Type)])
		return
	}
	for row := range corner[0] {
		copyCorner(insideRow(to, row), insideRow(from, row), corner[1:])
	}
}

func insideRow(a core.Array, row int) core.Array {
	a = fromRow(a, row)
	a.Shape = a.Shape[1:]
	return a
}
