package tensor

import (
	"unsafe"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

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
		for column := first; column < columns; column++ {
			to[column*toStride+row] = from[row*fromStride+column]
		}
	}
}
