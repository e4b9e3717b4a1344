package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

// convolution is a product whose rows are the windows. They are read where they lie, a run for each tap.
type convolution struct {
	window
	product
	// joined is how many neighbouring taps make one run. With few channels, that is a whole line of the window.
	joined int
	// offsets has that of each run from its window's corner.
	offsets []uintptr
	zeros   region[float32]
	// copies has the runs that lie partly in the padding.
	copies region[float32]
}

func planConvolution(set *simd.Tensor, o *operands) *job {
	c := &convolution{window: readWindow(o), joined: 1}
	groups, columns := o.positive("group count"), o.size("channel count of a group's result")
	o.require(c.channels%groups == 0, "its %d channels do not divide into %d groups", c.channels, groups)
	if groups == 1 && c.x.dilation == 1 && c.channels < vectorFloats {
		c.joined = c.x.taps
	}
	c.product = product{
		multiplier: set.Floats,
		rows:       c.places(),
		groups:     groups,
		columns:    columns,
		runs:       c.taps() / c.joined,
		steps:      c.joined * (c.channels / groups),
		weights:    take[uint32](o, "weights", c.taps(), c.channels, roundUp(columns, vectorFloats)),
		inputBytes: len(c.input) * floatBytes,
	}
	c.epilogue = readEpilogue(set, o, c.rows, groups, columns)
	if !o.ready(len(c.out)) {
		return nil
	}
	for tap := 0; tap < c.taps(); tap += c.joined {
		y, x := tap/c.x.taps*c.y.dilation, tap%c.x.taps*c.x.dilation
		c.offsets = append(c.offsets, uintptr(c.index(0, y, x)*floatBytes))
	}
	rows := c.divideRows(o.workers)
	var scratch layout
	c.zeros = reserve[float32](&scratch, c.steps)
	if c.joined > 1 {
		c.copies = reserve[float32](&scratch, rows.largest()*c.runs*c.steps)
	}
	return c.job(rows, scratch, c.locate)
}

func (c *convolution) locate(at piece, table []uintptr, loop simd.Product, scratch []byte) simd.Product {
	zeros, copies := c.zeros.in(scratch), c.copies.in(scratch)
	clear(zeros)
	input := addressOf(c.input, at.group*(c.channels/c.groups))
	p := c.place(at.row)
	for row := 0; row < at.rows; {
		count := min(c.x.inside(p.x), c.x.out-p.x, at.rows-row)
		if count > 0 && c.y.inside(p.y) > 0 {
			c.locateWhole(table, row, count, input, p)
		} else {
			count = 1
			copies = c.locateEdge(c.entries(table, row), input, p, zeros, copies)
		}
		row += count
		p = c.after(p, count)
	}
	return loop
}

// entries returns the table from a row's first run on. Its runs are a tile's rows apart.
func (c *convolution) entries(table []uintptr, row int) []uintptr {
	return table[row/simd.TileRows*simd.TileRows*c.runs+row%simd.TileRows:]
}

// locateWhole takes neighbouring windows that lie inside the image.
func (c *convolution) locateWhole(table []uintptr, first, count int, input uintptr, p point) {
	corner := input + uintptr(c.index(p.image, c.y.source(p.y, 0), c.x.source(p.x, 0))*floatBytes)
	for row := first; row < first+count; row++ {
		entries := c.entries(table, row)
		for run, offset := range c.offsets {
			entries[run*simd.TileRows] = corner + offset
		}
		corner += uintptr(c.x.stride * c.channels * floatBytes)
	}
}

// locateEdge takes any one window, and returns the room for copies that is left.
func (c *convolution) locateEdge(entries []uintptr, input uintptr, p point, zeros, copies []float32) []float32 {
	entry := 0
	for i := range c.y.taps {
		y := c.y.source(p.y, i)
		for j := 0; j < c.x.taps; j += c.joined {
			x := c.x.source(p.x, j)
			first, end := max(x, 0), min(x+c.joined, c.x.in)
			switch {
			case !c.y.has(y) || first >= end:
				entries[entry] = addressOf(zeros, 0)
			case end-first == c.joined:
				entries[entry] = input + uintptr(c.index(p.image, y, x)*floatBytes)
			default:
				clear(copies[:c.steps])
				copy(copies[(first-x)*c.channels:], c.input[c.index(p.image, y, first):c.index(p.image, y, end)])
				entries[entry] = addressOf(copies, 0)
				copies = copies[c.steps:]
			}
			entry += simd.TileRows
		}
	}
	return copies
}
