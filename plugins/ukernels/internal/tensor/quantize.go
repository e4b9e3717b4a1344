package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

// planRange gives a pair for each share of the input: the least and the greatest of its floats and 0.
func planRange(set *simd.Tensor, o *operands) *job {
	count, pairs := o.size("element count"), o.size("pair count")
	input := take[float32](o, "input", count)
	out := take[float32](o, "result", pairs, 2)
	if !o.ready(len(out)) {
		return nil
	}
	share := roundUp(divideUp(count, pairs), vectorFloats)
	return &job{parts: pairs, run: func(part int, _ []byte) {
		values := input[min(part*share, count):min((part+1)*share, count)]
		whole := len(values) / vectorFloats * vectorFloats
		pair := out[2*part:]
		set.Measure(simd.Values{In: addressOf(values, 0), Count: whole, Out: addressOf(pair, 0)})
		for _, value := range values[whole:] {
			if value < pair[0] {
				pair[0] = value
			}
			if value > pair[1] {
				pair[1] = value
			}
		}
	}}
}

func planQuantize(set *simd.Tensor, o *operands) *job {
	count := o.size("element count")
	input := take[float32](o, "input", count)
	scale := take[float32](o, "scale", 1)
	zero := take[uint8](o, "zero point", 1)
	out := take[uint8](o, "result", count)
	if !o.ready(len(out)) {
		return nil
	}
	blocks := divideWork(count, cacheLine, 1)
	j := &job{parts: blocks.pieces}
	lastFloats := reserve[float32](&j.scratch, vectorFloats)
	lastBytes := reserve[uint8](&j.scratch, vectorFloats)
	j.run = func(part int, scratch []byte) {
		quantize := func(to []uint8, from []float32) {
			set.Quantize(simd.Values{In: addressOf(from, 0), Count: len(from), Out: addressOf(to, 0), Scale: scale[0], Zero: float32(zero[0])})
		}
		first, size := blocks.piece(part)
		end := first + size
		rest := end - size%vectorFloats
		quantize(out[first:], input[first:rest])
		if rest < end {
			copy(lastFloats.in(scratch), input[rest:end])
			quantize(lastBytes.in(scratch), lastFloats.in(scratch))
			copy(out[rest:end], lastBytes.in(scratch))
		}
	}
	return j
}
