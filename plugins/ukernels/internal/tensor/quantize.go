package tensor

import (
	"math"
	"slices"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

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

const mostLevel = 255

// levels returns the scale and the zero point with which bytes cover a range, as onnxruntime works them out.
func levels(bounds []float32) (scale, zero float32) {
	least, greatest := slices.Min(bounds), slices.Max(bounds)
	if least == greatest {
		return 1, 0
	}
	scale = (greatest - least) / mostLevel
	if level := -least / scale; level > 0 {
		zero = float32(math.RoundToEven(float64(min(level, mostLevel))))
	}
	return scale, zero
}

// planQuantize is ONNX's DynamicQuantizeLinear, given the pairs that [planRange] makes.
func planQuantize(set *simd.Tensor, o *operands) *job {
	count, pairs := o.size("element count"), o.positive("pair count")
	input := take[float32](o, "input", count)
	bounds := take[float32](o, "range", pairs, 2)
	out := take[uint8](o, "result", count)
	scaleOut := take[float32](o, "scale", 1)
	zeroOut := take[uint8](o, "zero point", 1)
	if !o.ready(len(scaleOut)) {
		return nil
	}
	blocks := divideWork(max(count, 1), cacheLine, 1)
	j := &job{parts: blocks.pieces}
	lastFloats := reserve[float32](&j.scratch, vectorFloats)
	lastBytes := reserve[uint8](&j.scratch, vectorFloats)
	j.run = func(part int, scratch []byte) {
		scale, zero := levels(bounds)
		if part == 0 {
			scaleOut[0] = scale
			zeroOut[0] = uint8(zero)
		}
		quantize := func(to []uint8, from []float32) {
			set.Quantize(simd.Values{In: addressOf(from, 0), Count: len(from), Out: addressOf(to, 0), Scale: scale, Zero: zero})
		}
		first, size := blocks.piece(part)
		end := min(first+size, count)
		rest := end - end%vectorFloats
		quantize(out[first:], input[first:rest])
		if rest < end {
			copy(lastFloats.in(scratch), input[rest:end])
			quantize(lastBytes.in(scratch), lastFloats.in(scratch))
			copy(out[rest:end], lastBytes.in(scratch))
		}
	}
	return j
}
