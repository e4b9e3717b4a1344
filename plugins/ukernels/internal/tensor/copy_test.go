//go:build unix

package tensor

import (
	"slices"
	"testing"
)

func TestConcatenate(t *testing.T) {
	trials(t, 100, func(t *trial) {
		rows, count := t.size(9), 1+t.IntN(4)
		c, want := newCall("concatenate_v1", rows, count), make([][]float32, rows)
		for range count {
			width := t.size(t.pick(5, 50, 9000))
			input := t.spoil(t.floats(rows*width, 1))
			c.add(width, input)
			for row := range want {
				want[row] = append(want[row], input[row*width:][:width]...)
			}
		}
		joined := slices.Concat(want...)
		out := t.result(len(joined))
		t.run(c.add(out))
		for i, got := range out {
			t.near(c, i, got, float64(joined[i]), 0)
		}
	})
}

func TestTranspose(t *testing.T) {
	trials(t, 100, func(t *trial) {
		batch, rows, columns, width := t.size(3), t.size(t.pick(3, 40, 200)), t.size(t.pick(3, 40, 200)), 1
		if t.sometimes() {
			columns, width = t.size(12), t.size(90)
		}
		input := t.spoil(t.floats(batch*rows*columns*width, 1))
		out := t.result(len(input))
		c := newCall("transpose_v1", batch, rows, columns, width, input, out)
		t.run(c)
		for i, got := range out {
			item, column, row := i/width/rows/columns, i/width/rows%columns, i/width%rows
			t.near(c, i, got, float64(input[((item*rows+row)*columns+column)*width+i%width]), 0)
		}
	})
}
