package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

func planLayerNorm(set *simd.Tensor, o *operands) *job {
	rows, width := o.size("row count"), o.size("width")
	epsilon, isCentred := o.float(), o.flag()
	input := take[float32](o, "input", rows, width)
	scale := take[float32](o, "scale", width)
	bias := take[float32](o, "bias", width)
	out := take[float32](o, "result", rows, width)
	if !o.ready(len(out)) {
		return nil
	}
	blocks := divideWork(rows, 1, 2*width)
	return &job{parts: blocks.pieces, run: func(part int, _ []byte) {
		loop := simd.Row{Scale: addressOf(scale, 0), Bias: addressOf(bias, 0), Count: width, Share: 1 / float32(width), Epsilon: epsilon}
		if isCentred {
			loop.MeanShare = loop.Share
		}
		first, count := blocks.piece(part)
		for row := first; row < first+count; row++ {
			loop.In = addressOf(input, row*width)
			loop.Out = addressOf(out, row*width)
			set.Normalize(loop)
		}
	}}
}
