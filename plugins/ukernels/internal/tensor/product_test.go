//go:build unix

package tensor

import (
	"math"
	"testing"
	"unsafe"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

// floatTolerance is for sums whose spread is about 1.
const floatTolerance = 5e-6

func (t *trial) productSizes() (rows, depth, columns int) {
	switch t.IntN(8) {
	case 0:
		return t.size(20), 500 + t.IntN(800), t.size(70)
	case 1:
		return 250 + t.IntN(100), t.size(12), t.size(70)
	}
	return t.size(30), t.size(40), t.size(150)
}

func TestMatmul(t *testing.T) {
	trials(t, 200, func(t *trial) {
		rows, depth, columns := t.productSizes()
		x, w := t.spoil(t.floats(rows*depth, 1)), t.floats(depth*columns, 1/math.Sqrt(float64(depth)))
		packed := guardedCopy(t, pack(depth, columns, func(k, column int) float32 { return w[k*columns+column] }))
		c := newCall("matmul_v1", rows, depth, columns, x, packed)
		t.finish(c, rows, 1, columns, floatTolerance, func(row, column int) (sum float64) {
			for k := range depth {
				sum += float64(x[row*depth+k]) * float64(w[k*columns+column])
			}
			return sum
		})
	})
}

func TestQuantizedMatmul(t *testing.T) {
	trials(t, 200, func(t *trial) {
		rows, depth, columns := t.productSizes()
		depth = roundUp(depth, wordBytes)
		isSmall, hasZeros, isExtreme := t.sometimes(), t.sometimes(), t.sometimes()
		least, greatest := -128, 127
		if isSmall {
			least, greatest = -64, 64
		}
		draw := func(least, greatest int) int {
			if isExtreme {
				return t.pick(least, greatest)
			}
			return least + t.IntN(greatest-least+1)
		}
		x, w := guarded[uint8](t, rows*depth), make([][]int8, columns)
		for i := range x {
			x[i] = uint8(draw(0, 255))
		}
		padded := roundUp(columns, vectorFloats)
		scales, sums, zeros := t.floats(padded, 0.01), guarded[int32](t, padded), guarded[int32](t, padded)
		for column := range w {
			if hasZeros {
				zeros[column] = int32(draw(-128, 127))
			}
			for range depth {
				weight := draw(least, greatest)
				w[column] = append(w[column], int8(weight))
				sums[column] += int32(weight) - zeros[column]
			}
		}
		words := guardedCopy(t, pack(depth/wordBytes, columns, func(step, column int) int32 {
			return *(*int32)(unsafe.Pointer(&w[column][step*wordBytes]))
		}))
		scale, zero := t.floats(1, 0.001), guardedCopy(t, []uint8{uint8(draw(0, 255))})
		c := newCall("quantized_matmul_v1", rows, depth, columns, isSmall, hasZeros, x, words, scale, zero, scales, sums)
		if hasZeros {
			c.add(zeros)
		}
		t.finish(c, rows, 1, columns, 1e-6, func(row, column int) float64 {
			sum := 0
			for k, weight := range w[column] {
				sum += (int(x[row*depth+k]) - int(zero[0])) * (int(weight) - int(zeros[column]))
			}
			return float64(sum) * float64(scale[0]) * float64(scales[column])
		})
	})
}

func TestActivationsOverTheirWholeRange(t *testing.T) {
	trials(t, 1, func(t *trial) {
		inputs := []float32{0, nan, 1e-30, -1e-30, 100, -100, 1e30, -1e30, math.MaxFloat32, -math.MaxFloat32, infinity}
		for x := float32(-12); x < 12; x += 1.0 / 512 {
			inputs = append(inputs, x)
		}
		one := guardedCopy(t, pack(1, 1, func(int, int) float32 { return 1 }))
		for _, end := range endings() {
			out := t.result(len(inputs))
			c := newCall("matmul_v1", len(inputs), 1, 1, false, guardedCopy(t, inputs), one, guarded[float32](t, vectorFloats), out)
			t.run(c.add(end.operands...))
			for i, x := range inputs {
				t.near(c, i, out[i], end.apply(float64(x)), 2.5e-7)
			}
		}
	})
}

func TestDenormalsAreFlushedOnlyWhileAPartRuns(t *testing.T) {
	trials(t, 1, func(t *trial) {
		x, out := guardedCopy(t, []float32{1e-40}), t.result(1)
		large := guardedCopy(t, pack(1, 1, func(int, int) float32 { return 1e30 }))
		t.run(newCall("matmul_v1", 1, 1, 1, false, x, large, guarded[float32](t, vectorFloats), out).add(endings()[0].operands...))
		if afterwards := x[0] * large[0]; out[0] != 0 || afterwards == 0 {
			t.Errorf("the product is %v in the kernel, and %v afterwards", out[0], afterwards)
		}
	})
}

func TestDivisionCoversItsRangeOnce(t *testing.T) {
	for total := 1; total < 100; total++ {
		for pieces := range 20 {
			d, next := divide(total, simd.TileRows, pieces), 0
			for i := range d.pieces {
				first, count := d.piece(i)
				if first != next || count < 1 || count > d.largest() {
					t.Fatalf("piece %d of %+v is %d from %d", i, d, count, first)
				}
				next += count
			}
			if next != total {
				t.Fatalf("%+v ends at %d", d, next)
			}
		}
	}
}
