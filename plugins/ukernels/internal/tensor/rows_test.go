//go:build unix

package tensor

import (
	"math"
	"slices"
	"testing"
)

func TestLayerNorm(t *testing.T) {
	trials(t, 200, func(t *trial) {
		rows, width, isCentred := t.size(40), t.size(t.pick(20, 400)), !t.sometimes()
		x, scale, bias, out := t.spoil(t.floats(rows*width, 3)), t.floats(width, 1), t.floats(width, 1), t.result(rows*width)
		shift := t.pick(0, 0, 100)
		for i := range x {
			x[i] += float32(shift)
		}
		const epsilon = float32(0.01)
		c := newCall("layer_norm_v1", rows, width, epsilon, isCentred, x, scale, bias, out)
		t.run(c)
		for first := 0; first < len(x); first += width {
			row, mean, variance := x[first:][:width], 0.0, 0.0
			for i := 0; i < width && isCentred; i++ {
				mean += float64(row[i]) / float64(width)
			}
			for _, value := range row {
				variance += math.Pow(float64(value)-mean, 2) / float64(width)
			}
			for i, value := range row {
				want := (float64(value)-mean)/math.Sqrt(variance+float64(epsilon))*float64(scale[i]) + float64(bias[i])
				t.near(c, first+i, out[first+i], want, 1e-6*float64(1+shift))
			}
		}
	})
}

func TestRange(t *testing.T) {
	trials(t, 200, func(t *trial) {
		x, pairs := t.spoil(t.floats(t.size(t.pick(5, 600)), 1)), 1+t.IntN(9)
		out := t.result(2 * pairs)
		c := newCall("range_v1", len(x), pairs, x, out)
		t.run(c)
		numbers := slices.DeleteFunc(append([]float32{0}, x...), func(value float32) bool { return math.IsNaN(float64(value)) })
		t.near(c, 0, slices.Min(out), float64(slices.Min(numbers)), 0)
		t.near(c, 1, slices.Max(out), float64(slices.Max(numbers)), 0)
	})
}

func TestQuantize(t *testing.T) {
	trials(t, 100, func(t *trial) {
		x := t.floats(t.size(t.pick(40, 40, 20000)), 30)
		copy(x, []float32{0.125, 0.375, -0.125, nan, infinity, -infinity, 1e20})
		cases := []struct{ least, greatest, scale, zero float32 }{
			{-10, 53.75, 0.25, 40}, {-0.625, 63.125, 0.25, 2}, {-76.5, 0, 0.3, 255}, {0, 510, 2, 0}, {0, 0, 1, 0},
		}
		known := cases[t.IntN(len(cases))]
		bounds := guardedCopy(t, []float32{known.least, 0, known.least / 2, known.greatest})
		scale, zero, out := t.result(1), guardedCopy(t, []uint8{77}), guarded[uint8](t, len(x))
		c := newCall("quantize_v1", len(x), 2, x, bounds, out, scale, zero)
		t.run(c)
		if scale[0] != known.scale || float32(zero[0]) != known.zero {
			t.Fatalf("%+v has the scale %v and the zero point %v", known, scale, zero)
		}
		for i, value := range x {
			want := min(max(math.RoundToEven(float64(value/scale[0]))+float64(zero[0]), 0), 255)
			if math.IsNaN(want) {
				want = 0
			}
			t.near(c, i, float32(out[i]), want, 0)
		}
	})
}
