package tensor

// mostTaps bounds the size of a window, and so of the tables that list its taps.
const mostTaps = 1 << 16

// axis is how a window slides along the height or the width of an image. What lies outside the input is padding.
type axis struct {
	in, out               int
	taps                  int
	stride, dilation, pad int
}

func readAxis(o *operands) axis {
	return axis{
		in:       o.size("input length"),
		out:      o.size("result length"),
		taps:     o.positive("window length"),
		stride:   o.positive("stride"),
		dilation: o.positive("dilation"),
		pad:      o.size("padding"),
	}
}

// source returns where a tap of the window at a place reads, which may be outside the input.
func (a *axis) source(place, tap int) int { return place*a.stride - a.pad + tap*a.dilation }

func (a *axis) has(source int) bool { return uint(source) < uint(a.in) }

// inside returns how many places in a row, from this one on, have all their taps inside the input.
func (a *axis) inside(place int) int {
	last := a.source(place, a.taps-1)
	if a.source(place, 0) < 0 || last >= a.in {
		return 0
	}
	return (a.in-1-last)/a.stride + 1
}

// window slides over a batch of images, whose channels come last.
type window struct {
	batch, channels int
	y, x            axis
	input           []float32
}

// readWindow takes so many channels for one: a word of bytes is moved as a float is.
func readWindow(o *operands, perWord int) window {
	batch, channels := o.size("batch"), o.size("channel count")
	o.require(channels%perWord == 0, "its %d channels are not a multiple of %d", channels, perWord)
	w := window{batch: batch, channels: channels / perWord, y: readAxis(o), x: readAxis(o)}
	o.require(w.taps() <= mostTaps, "its window has %d taps, and the most is %d", w.taps(), mostTaps)
	w.input = take[float32](o, "input", w.batch, w.y.in, w.x.in, w.channels)
	return w
}

func (w *window) taps() int { return w.y.taps * w.x.taps }

// places counts the pixels of the result.
func (w *window) places() int { return times(w.batch, w.y.out, w.x.out) }

// point is a pixel of an image of the batch.
type point struct{ image, y, x int }

func (w *window) place(index int) point {
	line := index / w.x.out
	return point{image: line / w.y.out, y: line % w.y.out, x: index % w.x.out}
}

// after returns the place so many further on. That must not be past the start of the next line.
func (w *window) after(p point, count int) point {
	switch {
	case p.x+count < w.x.out:
		return point{image: p.image, y: p.y, x: p.x + count}
	case p.y+1 < w.y.out:
		return point{image: p.image, y: p.y + 1}
	}
	return point{image: p.image + 1}
}

// index returns where a pixel of the input starts.
func (w *window) index(image, y, x int) int { return ((image*w.y.in+y)*w.x.in + x) * w.channels }
