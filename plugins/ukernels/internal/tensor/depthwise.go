package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

// channelwise is a window that takes each channel by itself. Taps in the padding are left out.
type channelwise struct {
	window
	activation
	loop          func(simd.Window)
	weights, bias []float32
	out           []float32
}

func planDepthwise(set *simd.Tensor, o *operands) *job {
	c := &channelwise{window: readWindow(o, 1), activation: readActivation(set, o), loop: set.Depthwise}
	c.weights = take[float32](o, "weights", c.taps(), c.channels)
	c.bias = take[float32](o, "bias", c.channels)
	return c.plan(o)
}

func planMaxPool(set *simd.Tensor, o *operands) *job {
	c := &channelwise{window: readWindow(o, 1), activation: activation{low: -infinity, high: infinity}, loop: set.MaxPool}
	return c.plan(o)
}

// tap is an entry of [simd.Window.Taps].
type tap struct{ input, weights int }

func (c *channelwise) plan(o *operands) *job {
	c.out = take[float32](o, "result", c.places(), c.channels)
	if !o.ready(len(c.out)) {
		return nil
	}
	const tapsPerPass = 8
	places := divideWork(c.places(), 1, c.channels*divideUp(c.taps(), 2*tapsPerPass))
	j := &job{parts: places.pieces}
	taps := reserve[tap](&j.scratch, c.taps())
	j.run = func(part int, scratch []byte) {
		first, count := places.piece(part)
		c.run(first, count, taps.in(scratch))
	}
	return j
}

// run takes together the pixels of a line whose windows are whole, and the others one by one.
func (c *channelwise) run(first, count int, taps []tap) {
	p := c.place(first)
	for done := 0; done < count; {
		pixels := min(max(c.x.inside(p.x), 1), c.x.out-p.x, count-done)
		c.loop(simd.Window{
			Pixels:   pixels,
			Channels: c.channels,
			In:       addressOf(c.input, 0),
			InStride: c.x.stride * c.channels * floatBytes,
			Taps:     addressOf(taps, 0),
			TapCount: c.listTaps(p, taps),
			Weights:  addressOf(c.weights, 0),
			Bias:     addressOf(c.bias, 0),
			Out:      addressOf(c.out, (first+done)*c.channels),
			Low:      c.low,
			High:     c.high,
		})
		done += pixels
		p = c.after(p, pixels)
	}
	c.finish(addressOf(c.out, first*c.channels), 1, count*c.channels, 0)
}

func (c *channelwise) listTaps(p point, taps []tap) (count int) {
	for i := range c.y.taps {
		y := c.y.source(p.y, i)
		for j := range c.x.taps {
			if x := c.x.source(p.x, j); c.y.has(y) && c.x.has(x) {
				taps[count] = tap{input: c.index(p.image, y, x) * floatBytes, weights: (i*c.x.taps + j) * c.channels * floatBytes}
				count++
			}
		}
	}
	return count
}
