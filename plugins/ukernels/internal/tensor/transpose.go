package tensor

import (
	"unsafe"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

// planTranspose swaps the rows and the columns of each matrix of a batch. An element is a run of floats.
func planTranspose(set *simd.Tensor, o *operands) *job {
	batch, rows, columns, width := o.size("batch"), o.size("row count"), o.size("column count"), o.size("width")
	input := take[float32](o, "input", batch, rows, columns, width)
	out := take[float32](o, "result", batch, rows, columns, width)
	if !o.ready(len(out)) {
		return nil
	}
	// A part is a rectangle, as near to a square as the matrix lets it be.
	const side = 64
	across := divide(columns, simd.Side, divideUp(columns, max(side, partFloats/rows)/min(width, side)))
	down := divideWork(rows, simd.Side/min(width, simd.Side), across.largest()*width)
	return &job{parts: batch * across.pieces * down.pieces, run: func(part int, _ []byte) {
		row, height := down.piece(part % down.pieces)
		column, length := across.piece(part / down.pieces % across.pieces)
		matrix := part / down.pieces / across.pieces * rows * columns
		to, from := out[(matrix+column*rows+row)*width:], input[(matrix+row*columns+column)*width:]
		if width == 1 {
			transpose(set, to, rows, from, columns, height, length)
			return
		}
		for j := range length {
			for i := range height {
				copy(to[(j*rows+i)*width:][:width], from[(i*columns+j)*width:])
			}
		}
	}}
}

// transpose writes the columns of a matrix as rows. The strides count floats.
func transpose(set *simd.Tensor, to []float32, toStride int, from []float32, fromStride, rows, columns int) {
	const columnUnit = 8
	wholeRows, wholeColumns := rows/simd.Side*simd.Side, columns/columnUnit*columnUnit
	for row := 0; row < wholeRows && wholeColumns > 0; row += simd.Side {
		target, source := (*byte)(unsafe.Pointer(&to[row])), (*byte)(unsafe.Pointer(&from[row*fromStride]))
		set.Transpose(target, toStride*floatBytes, source, fromStride*floatBytes, wholeColumns)
	}
	for row := range rows {
		first := 0
		if row < wholeRows {
			first = wholeColumns
		}
		if first < columns {
			scatter(to[first*toStride+row:], toStride, from[row*fromStride:][first:columns])
		}
	}
}

// scatter is a function of its own, so that its few variables stay in registers.
//
//go:noinline
func scatter(to []float32, stride int, from []float32) {
	at := 0
	for _, value := range from {
		to[at] = value
		at += stride
	}
}
