package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

// convolution is a product whose rows are the windows. They are read where they lie, a run for each tap.
type convolution struct {
	window
	product
	// joined is how many neighbouring taps make one run. With few channels, that is a whole line of the window.
	joined int
	zeros  region[float32]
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
	firstChannel := at.group * (c.channels / c.groups)
	p := c.place(at.row)
	for row := range at.rows {
		entry := row/simd.TileRows*simd.TileRows*c.runs + row%simd.TileRows
		for i := range c.y.taps {
			y := c.y.source(p.y, i)
			for j := 0; j < c.x.taps; j += c.joined {
				x := c.x.source(p.x, j)
				switch {
				case !c.y.has(y) || x >= c.x.in || x+c.joined <= 0:
					table[entry] = addressOf(zeros, 0)
				case x >= 0 && x+c.joined <= c.x.in:
					table[entry] = addressOf(c.input, c.index(p.image, y, x)+firstChannel)
				default:
					c.copyRun(copies[:c.steps], p.image, y, x)
					table[entry] = addressOf(copies, 0)
					copies = copies[c.steps:]
				}
				entry += simd.TileRows
			}
		}
		p = c.after(p, 1)
	}
	return loop
}

func (c *convolution) copyRun(run []float32, image, y, x int) {
	clear(run)
	first, end := max(x, 0), min(x+c.joined, c.x.in)
	copy(run[(first-x)*c.channels:], c.input[c.index(image, y, first):c.index(image, y, end)])
}
