package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

// The ways to resize, as a dispatch numbers them. All but the first blend the four pixels around a place.
const (
	// nearestFloor takes the pixel at out * input length / result length, rounded down.
	nearestFloor = iota
	// linearAsymmetric takes that place as it is.
	linearAsymmetric
	// linearHalfPixel lines up the outer edges of the two images, and linearCorners the centres of their corner pixels.
	linearHalfPixel
	linearCorners
)

// stretch is one axis. The result's pixel i is at (i * step + start) / unit in the input.
type stretch struct{ in, out, step, start, unit int }

func readStretch(o *operands, mode int) stretch {
	in, out := o.size("input length"), o.size("result length")
	o.require(in > 0 || out == 0, "its input is empty, and its result is not")
	switch mode {
	case nearestFloor, linearAsymmetric:
		return stretch{in: in, out: out, step: in, unit: out}
	case linearHalfPixel:
		return stretch{in: in, out: out, step: 2 * in, start: in - out, unit: 2 * out}
	case linearCorners:
		return stretch{in: in, out: out, step: in - 1, unit: max(out-1, 1)}
	}
	o.require(false, "there is no mode number %d", mode)
	return stretch{}
}

// around returns the pixels on either side of a place, and the share of the second.
func (s *stretch) around(i int) (first, second int, share float32) {
	place := max(i*s.step+s.start, 0)
	first = place / s.unit
	return first, min(first+1, s.in-1), float32(place%s.unit) / float32(s.unit)
}

func planResize(set *simd.Tensor, o *operands) *job {
	mode, batch, channels := o.size("mode"), o.size("batch"), o.size("channel count")
	y, x := readStretch(o, mode), readStretch(o, mode)
	input := take[float32](o, "input", batch, y.in, x.in, channels)
	out := take[float32](o, "result", batch, y.out, x.out, channels)
	if !o.ready(len(out)) {
		return nil
	}
	pixels := divideWork(len(out)/channels, 1, channels)
	return &job{parts: pixels.pieces, run: func(part int, _ []byte) {
		pixel, count := pixels.piece(part)
		for end := pixel + count; pixel < end; {
			line := pixel / x.out
			top, bottom, down := y.around(line % y.out)
			image := input[line/y.out*y.in*x.in*channels:]
			upper, lower := image[top*x.in*channels:], image[bottom*x.in*channels:]
			for stop := min(end, (line+1)*x.out); pixel < stop; pixel++ {
				left, right, across := x.around(pixel - line*x.out)
				if mode == nearestFloor {
					copy(out[pixel*channels:][:channels], upper[left*channels:])
					continue
				}
				set.Blend(simd.Corners{
					Upper:    addressOf(upper, left*channels),
					Lower:    addressOf(lower, left*channels),
					Right:    (right - left) * channels * floatBytes,
					Out:      addressOf(out, pixel*channels),
					Channels: channels,
					Across:   across,
					Down:     down,
				})
			}
		}
	}}
}
