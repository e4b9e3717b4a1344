package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

const (
	// blockRows is the most rows of a part. Its strip of weights is read from memory once for all of them.
	blockRows = 264
	// leastRows is the fewest to which parts are cut so that each worker has partsPerWorker.
	leastRows      = 24
	partsPerWorker = 4
	// partProducts take about 10 µs.
	partProducts = 1 << 19
	// blockSteps of a strip stay in the second cache, beside those that are being prefetched.
	blockSteps = 512
	// mostAhead is how many bytes a step of the loop can prefetch.
	mostAhead = 2 * cacheLine
)

// product multiplies rows by packed weights. Those are in strips of 64 columns, each with all its steps in order; the
// last strip of a group is as wide as its columns, in whole vectors.
type product struct {
	epilogue
	multiplier simd.Multiplier
	rows       int
	// Each group has columns of its own.
	groups, columns int
	// A row has runs of steps, as in [simd.Product].
	runs, steps int
	// weights has a word for each step of each column.
	weights []uint32
	// inputBytes is the size of all that the rows are read from.
	inputBytes int
	// whole is set if the steps must not be cut into blocks. Sums of bytes are scaled as they are stored.
	whole bool
}

// piece is the rows and the columns of one strip of a part.
type piece struct {
	row, rows       int
	group           int
	column, columns int
}

// source is where a kind of product finds its rows.
type source interface {
	// locate fills in the table of starts for some rows.
	locate(first, count int, table []uintptr, scratch []byte)
	// adjust adds to a loop what is particular to the kind.
	adjust(at piece, loop simd.Product, scratch []byte) simd.Product
}

func (p *product) strips() int { return divideUp(p.columns, simd.StripColumns) }

func (p *product) divideRows(workers int) division {
	wanted := divideUp(partsPerWorker*workers, p.groups*p.strips())
	if workers == 1 {
		wanted = 1
	}
	needed := divideUp(workers, p.groups*p.strips()) // Fewer would leave workers idle.
	return divide(p.rows, simd.TileRows, max(divideUp(p.rows, blockRows), min(wanted, p.rows/leastRows), needed))
}

// divideStrips gives a part several strips if one is little work, since they share its table.
func (p *product) divideStrips(rows division, workers int) division {
	strips := p.groups * p.strips()
	worthwhile := times(rows.largest(), p.runs, max(p.steps, 1), p.groups, p.columns) / partProducts
	return divide(strips, 1, max(worthwhile, divideUp(partsPerWorker*workers, rows.pieces)))
}

// job makes a part of each block of rows and each run of strips. Neighbouring parts share their weights if those
// outweigh the rows, which otherwise stay with the worker that made them.
func (p *product) job(rows division, workers int, scratch layout, from source) *job {
	table := reserve[uintptr](&scratch, times(rows.largest(), p.runs))
	strips := p.divideStrips(rows, workers)
	byStrip := floatBytes*len(p.weights) > p.inputBytes+floatBytes*len(p.out)
	run := func(part int, scratch []byte) {
		block, share := part/strips.pieces, part%strips.pieces
		if byStrip {
			block, share = part%rows.pieces, part/rows.pieces
		}
		var at piece
		at.row, at.rows = rows.piece(block)
		starts := table.in(scratch)
		from.locate(at.row, at.rows, starts, scratch)
		first, count := strips.piece(share)
		for strip := first; strip < first+count; strip++ {
			at.group = strip / p.strips()
			at.column = strip % p.strips() * simd.StripColumns
			at.columns = min(simd.StripColumns, p.columns-at.column)
			p.multiply(from.adjust(at, p.loopFor(at, starts), scratch))
		}
	}
	return &job{parts: rows.pieces * strips.pieces, scratch: scratch, run: run}
}

func (p *product) loopFor(at piece, table []uintptr) simd.Product {
	paddedColumn := at.group*roundUp(p.columns, vectorFloats) + at.column
	place := (at.row*p.groups+at.group)*p.columns + at.column
	loop := simd.Product{
		Rows:       at.rows,
		Columns:    at.columns,
		Starts:     addressOf(table, 0),
		TileStride: p.runs * simd.TileRows * addressBytes,
		Runs:       p.runs,
		Steps:      p.steps,
		LeftStep:   floatBytes,
		Right:      addressOf(p.weights, paddedColumn*p.runs*p.steps),
		RightStep:  roundUp(at.columns, vectorFloats) * floatBytes,
		Bias:       addressOf(p.bias, paddedColumn),
		Out:        addressOf(p.out, place),
		OutStride:  p.groups * p.columns * floatBytes,
		Low:        p.low,
		High:       p.high,
	}
	if p.addend != nil {
		loop.Addend = addressOf(p.addend, place)
	}
	return loop
}

// multiply takes a block of steps at a time: several whole runs, or a piece of one. Each adds to what the last stored.
func (p *product) multiply(all simd.Product) {
	if p.whole || p.runs*p.steps <= blockSteps || all.Rows <= simd.TileRows {
		multiplyAhead(p.multiplier, all, p.weights)
		p.finish(all.Out, all.Rows, all.Columns, all.OutStride)
		return
	}
	runs := divide(p.runs, 1, divideUp(p.runs, max(blockSteps/p.steps, 1)))
	steps := divide(p.steps, vectorFloats, divideUp(p.steps, blockSteps))
	blocks := runs.pieces * steps.pieces
	for block := range blocks {
		loop := all
		var run, step int
		run, loop.Runs = runs.piece(block / steps.pieces)
		step, loop.Steps = steps.piece(block % steps.pieces)
		loop.Starts += uintptr(run * simd.TileRows * addressBytes)
		loop.Offset += step * floatBytes
		loop.Right += uintptr((run*p.steps + step) * loop.RightStep)
		if block > 0 {
			loop.Bias = 0
			loop.Addend = all.Out
		}
		if block < blocks-1 {
			loop.Low = -infinity
			loop.High = infinity
		}
		multiplyAhead(p.multiplier, loop, p.weights)
	}
	p.finish(all.Out, all.Rows, all.Columns, all.OutStride)
}

// multiplyAhead prefetches as many weights as it reads, from where those end, evenly over all its steps.
func multiplyAhead(m simd.Multiplier, loop simd.Product, weights []uint32) {
	size := uintptr(loop.Runs * loop.Steps * loop.RightStep)
	step := divideUp(loop.RightStep, m.Tiles(&loop))
	loop.Ahead = loop.Right
	if step <= mostAhead && loop.Right+size < addressOf(weights, len(weights)) {
		loop.Ahead += size
		loop.AheadStep = step
	}
	m.Multiply(loop)
}
