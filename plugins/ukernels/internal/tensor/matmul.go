package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

func planMatmul(set *simd.Tensor, o *operands) *job {
	rows, depth, columns := o.size("row count"), o.size("depth"), o.size("column count")
	input := take[float32](o, "input", rows, depth)
	p := &product{
		multiplier: set.Floats,
		rows:       rows,
		groups:     1,
		columns:    columns,
		runs:       1,
		steps:      depth,
		weights:    take[uint32](o, "weights", depth, roundUp(columns, vectorFloats)),
		inputBytes: len(input) * floatBytes,
	}
	p.epilogue = readEpilogue(set, o, rows, 1, columns)
	if !o.ready(len(p.out)) {
		return nil
	}
	return p.job(p.divideRows(o.workers), layout{}, func(at piece, table []uintptr, loop simd.Product, _ []byte) simd.Product {
		fillTable(table[:at.rows], addressOf(input, at.row*depth), depth*floatBytes)
		return loop
	})
}
