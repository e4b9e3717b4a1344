package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

// matrix is a [source] whose rows lie one after another.
type matrix struct {
	words []uint32
	steps int
}

func (m matrix) locate(first, count int, table []uintptr, _ []byte) {
	fillTable(table[:count], addressOf(m.words, first*m.steps), m.steps*wordBytes)
}

func (matrix) adjust(_ piece, loop simd.Product, _ []byte) simd.Product { return loop }

// readMatmul takes rows of so many steps.
func readMatmul(o *operands, rows, steps, columns int) (*product, matrix) {
	input := take[uint32](o, "input", rows, steps)
	p := &product{
		rows:       rows,
		groups:     1,
		columns:    columns,
		runs:       1,
		steps:      steps,
		weights:    take[uint32](o, "weights", steps, roundUp(columns, vectorFloats)),
		inputBytes: len(input) * wordBytes,
	}
	return p, matrix{words: input, steps: steps}
}

func planMatmul(set *simd.Tensor, o *operands) *job {
	rows, depth, columns := o.size("row count"), o.size("depth"), o.size("column count")
	p, input := readMatmul(o, rows, depth, columns)
	p.multiplier = set.Floats
	p.epilogue = readEpilogue(set, o, rows, 1, columns)
	if !o.ready(len(p.out)) {
		return nil
	}
	return p.job(p.divideRows(o.workers), o.workers, layout{}, input)
}
