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
	// zero is the zero point, if the input is bytes. Padding is filled with that.
	zero    []uint8
	padding region[float32]
	// copies has the runs that lie partly in the padding.
	copies region[float32]
}

func readConvolution(o *operands, w window) *convolution {
	c := &convolution{window: w, joined: 1}
	groups, columns := o.positive("group count"), o.size("channel count of a group's result")
	o.require(c.channels%groups == 0, "its channels do not divide into %d groups", groups)
	if groups == 1 && c.x.dilation == 1 && c.channels < vectorFloats {
		c.joined = c.x.taps
	}
	c.product = product{
		rows:       c.places(),
		groups:     groups,
		columns:    columns,
		runs:       c.taps() / c.joined,
		steps:      c.joined * (c.channels / groups),
		weights:    take[uint32](o, "weights", c.taps(), c.channels, roundUp(columns, vectorFloats)),
		inputBytes: len(c.input) * floatBytes,
	}
	return c
}

func planConvolution(set *simd.Tensor, o *operands) *job {
	c := readConvolution(o, readWindow(o, 1))
	c.multiplier = set.Floats
	c.epilogue = readEpilogue(set, o, c.rows, c.groups, c.columns)
	if !o.ready(len(c.out)) {
		return nil
	}
	rows := c.divideRows(o.workers)
	return c.job(rows, o.workers, c.prepare(rows), c)
}

// prepare returns the scratch memory that locate needs.
func (c *convolution) prepare(rows division) (scratch layout) {
	for tap := 0; tap < c.taps(); tap += c.joined {
		y, x := tap/c.x.taps*c.y.dilation, tap%c.x.taps*c.x.dilation
		c.offsets = append(c.offsets, uintptr(c.index(0, y, x)*floatBytes))
	}
	c.padding = reserve[float32](&scratch, c.joined*c.channels)
	if c.joined > 1 {
		c.copies = reserve[float32](&scratch, rows.largest()*c.runs*c.steps)
	}
	return scratch
}

func (c *convolution) adjust(at piece, loop simd.Product, _ []byte) simd.Product {
	loop.Offset = at.group * (c.channels / c.groups) * floatBytes
	return loop
}

func (c *convolution) locate(first, rows int, table []uintptr, scratch []byte) {
	padding, copies := c.padding.in(scratch), c.copies.in(scratch)
	clear(padding)
	if c.zero != nil {
		fillBytes(padding, c.zero[0])
	}
	p := c.place(first)
	for row := 0; row < rows; {
		count := min(c.x.inside(p.x), c.x.out-p.x, rows-row)
		if count > 0 && c.y.inside(p.y) > 0 {
			c.locateWhole(table, row, count, p)
		} else {
			count = 1
			copies = c.locateEdge(c.entries(table, row), p, padding, copies)
		}
		row += count
		p = c.after(p, count)
	}
}

// entries returns the table from a row's first run on. Its runs are a tile's rows apart.
func (c *convolution) entries(table []uintptr, row int) []uintptr {
	return table[row/simd.TileRows*simd.TileRows*c.runs+row%simd.TileRows:]
}

// locateWhole takes neighbouring windows that lie inside the image.
func (c *convolution) locateWhole(table []uintptr, first, count int, p point) {
	corner := addressOf(c.input, c.index(p.image, c.y.source(p.y, 0), c.x.source(p.x, 0)))
	for row := first; row < first+count; row++ {
		entries := c.entries(table, row)
		for run, offset := range c.offsets {
			entries[run*simd.TileRows] = corner + offset
		}
		corner += uintptr(c.x.stride * c.channels * floatBytes)
	}
}

// locateEdge takes any one window, and returns the room for copies that is left.
func (c *convolution) locateEdge(entries []uintptr, p point, padding, copies []float32) []float32 {
	entry := 0
	for i := range c.y.taps {
		y := c.y.source(p.y, i)
		for j := 0; j < c.x.taps; j += c.joined {
			x := c.x.source(p.x, j)
			first, end := max(x, 0), min(x+c.joined, c.x.in)
			switch {
			case !c.y.has(y) || first >= end:
				entries[entry] = addressOf(padding, 0)
			case end-first == c.joined:
				entries[entry] = addressOf(c.input, c.index(p.image, y, x))
			default:
				copy(copies[:c.steps], padding)
				copy(copies[(first-x)*c.channels:], c.input[c.index(p.image, y, first):c.index(p.image, y, end)])
				entries[entry] = addressOf(copies, 0)
				copies = copies[c.steps:]
			}
			entry += simd.TileRows
		}
	}
	return copies
}
