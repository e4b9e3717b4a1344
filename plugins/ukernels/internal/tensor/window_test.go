//go:build unix

package tensor

import (
	"iter"
	"math"
	"testing"
)

// axis may have windows that lie wholly in the padding.
func (t *trial) axis(longest int) axis {
	a := axis{in: t.size(longest), taps: t.pick(1, 2, 3, 3, 5), stride: t.pick(1, 1, 2, 3), dilation: t.pick(1, 1, 1, 2), pad: t.IntN(4)}
	a.out = max(a.in+a.pad+t.IntN(4)-(a.taps-1)*a.dilation+a.stride-1, 0) / a.stride
	return a
}

func (t *trial) window(channels int) window {
	w := window{batch: t.size(2), channels: channels, y: t.axis(7), x: t.axis(20)}
	w.input = t.spoil(t.floats(w.batch*w.y.in*w.x.in*channels, 1))
	return w
}

func (w *window) call(name string) *call {
	c := newCall(name, w.batch, w.channels, w.input)
	for _, a := range []axis{w.y, w.x} {
		c.add(a.in, a.out, a.taps, a.stride, a.dilation, a.pad)
	}
	return c
}

// under yields the number of each tap that is inside the image, with its pixel.
func (w *window) under(place int) iter.Seq2[int, []float32] {
	return func(yield func(int, []float32) bool) {
		image, row, column := place/w.x.out/w.y.out, place/w.x.out%w.y.out, place%w.x.out
		for tap := range w.y.taps * w.x.taps {
			y := row*w.y.stride + tap/w.x.taps*w.y.dilation - w.y.pad
			x := column*w.x.stride + tap%w.x.taps*w.x.dilation - w.x.pad
			if y < 0 || y >= w.y.in || x < 0 || x >= w.x.in {
				continue
			}
			if !yield(tap, w.input[((image*w.y.in+y)*w.x.in+x)*w.channels:][:w.channels]) {
				return
			}
		}
	}
}

// convolve takes weights by column, tap and channel of the column's group.
func (w *window) convolve(weights []float32, groups, columns int) func(place, column int) float64 {
	depth := w.channels / groups
	return func(place, column int) (sum float64) {
		for tap, pixel := range w.under(place) {
			for k, x := range pixel[column/columns*depth:][:depth] {
				sum += float64(x) * float64(weights[(column*w.taps()+tap)*depth+k])
			}
		}
		return sum
	}
}

func TestConvolution(t *testing.T) {
	trials(t, 200, func(t *trial) {
		groups, depth, columns := t.pick(1, 1, 1, 2, 3), t.size(20), t.size(t.pick(20, 80))
		if t.IntN(12) == 0 {
			groups, depth, columns = 1, t.pick(100, 530), t.size(5)
		}
		w := t.window(groups * depth)
		steps := w.taps() * depth
		weights := t.floats(groups*columns*steps, 1/math.Sqrt(float64(steps)))
		var packed []float32
		for group := range groups {
			packed = append(packed, pack(steps, columns, func(k, column int) float32 { return weights[(group*columns+column)*steps+k] })...)
		}
		c := w.call("convolution_v1").add(groups, columns, guardedCopy(t, packed))
		t.finish(c, w.places(), groups, columns, floatTolerance, w.convolve(weights, groups, columns))
	})
}

func TestQuantizedConvolution(t *testing.T) {
	trials(t, 100, func(t *trial) {
		groups, depth, columns := t.pick(1, 1, 2), wordBytes*t.size(t.pick(4, 20)), t.size(t.pick(20, 80))
		w := t.window(groups * depth)
		x, zero := guarded[uint8](t, len(w.input)), guardedCopy(t, []uint8{uint8(t.IntN(256))})
		for i := range x {
			x[i] = uint8(t.IntN(256))
			w.input[i] = float32(x[i]) - float32(zero[0])
		}
		steps, padded := w.taps()*depth, roundUp(columns, vectorFloats)
		weights, sums := make([]float32, groups*columns*steps), guarded[int32](t, groups*padded)
		for i := range weights {
			weights[i] = float32(t.IntN(256) - 128)
			sums[i/steps/columns*padded+i/steps%columns] += int32(weights[i])
		}
		var packed []int32
		for group := range groups {
			packed = append(packed, pack(steps/wordBytes, columns, func(step, column int) (word int32) {
				for i, weight := range weights[(group*columns+column)*steps+step*wordBytes:][:wordBytes] {
					word |= int32(uint8(int8(weight))) << (8 * i)
				}
				return word
			})...)
		}
		scale, scales := t.floats(1, 0.001), t.floats(groups*padded, 0.01)
		c := w.call("quantized_convolution_v1")
		c.Bindings[0] = x
		c.add(groups, columns, false, false, guardedCopy(t, packed), scale, zero, scales, sums)
		sum := w.convolve(weights, groups, columns)
		t.finish(c, w.places(), groups, columns, 1e-6, func(place, column int) float64 {
			return sum(place, column) * float64(scale[0]) * float64(scales[column/columns*padded+column%columns])
		})
	})
}

func TestResize(t *testing.T) {
	trials(t, 200, func(t *trial) {
		mode, batch, channels := t.IntN(4), t.size(2), t.size(40)
		height, width, outHeight, outWidth := 1+t.IntN(9), 1+t.IntN(9), t.size(20), t.size(30)
		x, out := t.floats(batch*height*width*channels, 1), t.result(batch*outHeight*outWidth*channels)
		c := newCall("resize_v1", mode, batch, channels, height, outHeight, width, outWidth, x, out)
		t.run(c)
		weight := func(pixel, place, in, out int) float64 {
			at := float64(place*in) / float64(out)
			switch mode {
			case nearestFloor:
				at = math.Floor(at)
			case linearHalfPixel:
				at = (float64(place)+0.5)*float64(in)/float64(out) - 0.5
			case linearCorners:
				at = float64(place*(in-1)) / float64(max(out-1, 1))
			}
			return max(1-math.Abs(min(max(at, 0), float64(in-1))-float64(pixel)), 0)
		}
		for i, got := range out {
			image, row, column := i/channels/outWidth/outHeight, i/channels/outWidth%outHeight, i/channels%outWidth
			want := 0.0
			for pixel := range height * width {
				share := weight(pixel/width, row, height, outHeight) * weight(pixel%width, column, width, outWidth)
				want += share * float64(x[(image*height*width+pixel)*channels+i%channels])
			}
			t.near(c, i, got, want, 1e-6)
		}
	})
}

// weightMatrix has the powers of each of Winograd's points, over its distances to the others, and then infinity's.
func weightMatrix(side int) (rows [][3]float64) {
	points := map[int][]float64{2: {0, 1, -1}, 4: {0, 0.625, -0.625, 1.5, -1.5}}[side]
	for _, point := range points {
		divisor := 1.0
		for _, other := range points {
			if other != point {
				divisor *= point - other
			}
		}
		rows = append(rows, [3]float64{1 / divisor, point / divisor, point * point / divisor})
	}
	return append(rows, [3]float64{0, 0, 1})
}

func (t *trial) winograd(w *window, side, columns int) (*call, []float32) {
	weights, g := t.floats(columns*9*w.channels, 1/math.Sqrt(float64(9*w.channels))), weightMatrix(side)
	packed := pack(len(g)*len(g)*w.channels, columns, func(step, column int) float32 {
		point, channel := step/w.channels, step%w.channels
		sum := 0.0
		for tap := range 9 {
			sum += g[point/len(g)][tap/3] * g[point%len(g)][tap%3] * float64(weights[(column*9+tap)*w.channels+channel])
		}
		return float32(sum)
	})
	return w.call("winograd_v1").add(side, columns, guardedCopy(t, packed)), weights
}

func (t *trial) plainWindow(batch, height, width, channels int) *window {
	plain := func(length int) axis {
		pad := t.IntN(3)
		return axis{in: length, out: max(length+pad+t.IntN(3)-2, 0), taps: 3, stride: 1, dilation: 1, pad: pad}
	}
	return &window{batch: batch, channels: channels, y: plain(height), x: plain(width), input: t.floats(batch*height*width*channels, 1)}
}

func TestWinograd(t *testing.T) {
	trials(t, 60, func(t *trial) {
		side, columns := t.pick(2, 4), 16*t.size(6)
		w := t.plainWindow(t.size(2), t.size(9), t.size(13), 16*t.size(3))
		switch t.IntN(15) {
		case 0:
			w, columns = t.plainWindow(1, 30, 33, 16), 16
		case 1:
			w, columns = t.plainWindow(1, 5, 6, 512), 16
		case 2:
			w, columns = t.plainWindow(1, 3, 5, 16), 592
		}
		c, weights := t.winograd(w, side, columns)
		t.finish(c, w.places(), 1, columns, map[int]float64{2: floatTolerance, 4: 3e-5}[side], w.convolve(weights, 1, columns))
	})
}

func TestWinogradSpreadsNaNNoFurtherThanItsTiles(t *testing.T) {
	trials(t, 10, func(t *trial) {
		const length, channels = 12, 16
		w, side := t.plainWindow(1, length, length, channels), t.pick(2, 4)
		y, x := t.IntN(length), t.IntN(length)
		w.input[(y*length+x)*channels] = nan
		c, weights := t.winograd(w, side, channels)
		out := t.result(w.places() * channels)
		t.run(c.add(false, guarded[float32](t, channels), out).add(endings()[0].operands...))
		for i, got := range out {
			place := i / channels
			down, across := y+w.y.pad-place/w.x.out/side*side, x+w.x.pad-place%w.x.out/side*side
			isInTile := uint(down) < uint(side+2) && uint(across) < uint(side+2)
			if !isInTile || !math.IsNaN(float64(got)) {
				t.near(c, i, got, w.convolve(weights, 1, channels)(place, i%channels), 3e-5)
			}
		}
	})
}

func TestDepthwise(t *testing.T) {
	trials(t, 200, func(t *trial) {
		w, end := t.window(t.size(t.pick(20, 100))), t.ending()
		weights, bias, out := t.floats(w.taps()*w.channels, 0.3), t.floats(w.channels, 1), t.result(w.places()*w.channels)
		c := w.call("depthwise_v1").add(end.operands...).add(weights, bias, out)
		t.run(c)
		for i, got := range out {
			channel := i % w.channels
			sum := float64(bias[channel])
			for tap, pixel := range w.under(i / w.channels) {
				sum += float64(pixel[channel]) * float64(weights[tap*w.channels+channel])
			}
			t.near(c, i, got, end.apply(sum), floatTolerance)
		}
	})
}

func TestMaxPool(t *testing.T) {
	trials(t, 200, func(t *trial) {
		w := t.window(t.size(t.pick(20, 100)))
		out := t.result(w.places() * w.channels)
		c := w.call("max_pool_v1").add(out)
		t.run(c)
		for i, got := range out {
			greatest := math.Inf(-1)
			for _, pixel := range w.under(i / w.channels) {
				greatest = max(greatest, float64(pixel[i%w.channels]))
			}
			t.near(c, i, got, greatest, 0)
		}
	})
}
