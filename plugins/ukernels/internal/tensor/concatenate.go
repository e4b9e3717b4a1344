package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

// planConcatenate joins the rows of its inputs.
func planConcatenate(_ *simd.Tensor, o *operands) *job {
	rows, count := o.size("row count"), o.size("input count")
	var inputs [][]float32
	var widths []int
	total := 0
	for i := 0; i < count && o.err == nil; i++ {
		width := o.size("width")
		inputs = append(inputs, take[float32](o, "input", rows, width))
		widths = append(widths, width)
		total += width
	}
	out := take[float32](o, "result", rows, total)
	if !o.ready(len(out)) {
		return nil
	}
	blocks := divideWork(len(out), vectorFloats, 1)
	return &job{parts: blocks.pieces, run: func(part int, _ []byte) {
		first, size := blocks.piece(part)
		rest, skipped := out[first:first+size], first%total
		for row := first / total; len(rest) > 0; row++ {
			for i, width := range widths {
				from := min(skipped, width)
				skipped -= from
				rest = rest[copy(rest, inputs[i][row*width+from:(row+1)*width]):]
			}
		}
	}}
}
