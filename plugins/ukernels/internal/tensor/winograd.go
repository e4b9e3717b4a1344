package tensor

import "github.com/ireerun/ireerun/plugins/ukernels/internal/simd"

const (
	// winogradBytes is about how much of the second cache a part's transformed tiles and their products take.
	winogradBytes = 512 << 10
	// A part has at least leastTiles, so that they are worth reading the weights for.
	leastTiles, mostTiles = 24, 48
	// mostStrips keeps a part short.
	mostStrips = 8
)

// winograd is a 3x3 convolution in square tiles. A part transforms some tiles of the input, multiplies each of their
// points by that point's weights, and transforms the products back, all in its own scratch memory.
// The weights are packed as those of a product whose steps are the channels of each point in turn.
type winograd struct {
	// window has a place for each tile, and a tap for each point.
	window
	epilogue
	set *simd.Tensor
	// side is that of a tile of the result, and height, width and columns are the result's.
	side, height, width, columns int
	weights                      []uint32
	tiles, strips                division

	// These are by tile, then point, then channel.
	transformed, products   region[float32]
	starts, pixels, addends region[uintptr]
	// Padding is read from zeros, and pixels outside the result are written to spare.
	zeros, spare region[float32]
}

func planWinograd(set *simd.Tensor, o *operands) *job {
	w := &winograd{window: readWindow(o, 1), set: set, side: o.positive("tile side"), columns: o.size("channel count of the result")}
	o.require(set.ToWinograd[w.side] != nil, "its tiles have a side of %d, not 2 or 4", w.side)
	o.require(w.channels%vectorFloats == 0 && w.columns%vectorFloats == 0, "its channel counts are not multiples of %d", vectorFloats)
	for _, a := range [...]axis{w.y, w.x} {
		o.require(a.taps == 3 && a.stride == 1 && a.dilation == 1, "its window is not 3x3 with strides and dilations of 1")
	}
	w.weights = take[uint32](o, "weights", w.side+2, w.side+2, w.channels, w.columns)
	w.epilogue = readEpilogue(set, o, w.places(), 1, w.columns)
	if !o.ready(len(w.out)) {
		return nil
	}
	w.height = w.y.out
	w.width = w.x.out
	for _, a := range [...]*axis{&w.y, &w.x} {
		a.out = divideUp(a.out, w.side)
		a.taps = w.side + 2
		a.stride = w.side
	}
	w.divide(o.workers)

	j := &job{parts: w.tiles.pieces * w.strips.pieces, run: w.run}
	w.transformed = reserve[float32](&j.scratch, times(w.tiles.largest(), w.tileFloats(w.channels)))
	w.products = reserve[float32](&j.scratch, w.tiles.largest()*w.tileFloats(simd.StripColumns))
	w.starts = reserve[uintptr](&j.scratch, w.tiles.largest())
	w.pixels = reserve[uintptr](&j.scratch, w.taps())
	w.addends = reserve[uintptr](&j.scratch, w.taps())
	w.zeros = reserve[float32](&j.scratch, max(w.channels, simd.StripColumns))
	w.spare = reserve[float32](&j.scratch, simd.StripColumns)
	return j
}

// tileFloats is padded, so that the same point of each tile is not in the same set of the cache.
func (w *winograd) tileFloats(channels int) int { return w.taps()*channels + vectorFloats }

// divide cuts the strips only if there are few tiles, since each part transforms its tiles anew.
func (w *winograd) divide(workers int) {
	fitting := winogradBytes / (w.tileFloats(w.channels+simd.StripColumns) * floatBytes)
	blocks := divideUp(w.places(), min(max(fitting, leastTiles), mostTiles)+simd.TileRows-1)
	wanted := max(divideUp(workers, blocks), divideUp(w.columns, mostStrips*simd.StripColumns))
	w.strips = divide(w.columns, simd.StripColumns, wanted)
	w.tiles = divide(w.places(), simd.TileRows, divideUp(roundUp(blocks*w.strips.pieces, workers), w.strips.pieces))
}

func (w *winograd) run(part int, scratch []byte) {
	firstTile, tiles := w.tiles.piece(part / w.strips.pieces)
	firstColumn, columns := w.strips.piece(part % w.strips.pieces)
	clear(w.zeros.in(scratch))
	w.transformInput(firstTile, tiles, scratch)
	for column := firstColumn; column < firstColumn+columns; column += simd.StripColumns {
		at := piece{row: firstTile, rows: tiles, column: column, columns: min(simd.StripColumns, w.columns-column)}
		w.multiplyPoints(at, scratch)
		w.transformProducts(at, scratch)
	}
}

func (w *winograd) transformInput(first, count int, scratch []byte) {
	pixels, starts := w.pixels.in(scratch), w.starts.in(scratch)[:count]
	fillTable(starts, addressOf(w.transformed.in(scratch), 0), w.tileFloats(w.channels)*floatBytes)
	zeros, transform := addressOf(w.zeros.in(scratch), 0), w.set.ToWinograd[w.side]
	tile := w.place(first)
	for _, start := range starts {
		left := w.x.source(tile.x, 0)
		for i := range w.y.taps {
			y, line := w.y.source(tile.y, i), pixels[i*w.x.taps:][:w.x.taps]
			fillTable(line, addressOf(w.input, w.index(tile.image, y, left)), w.channels*floatBytes)
			if w.y.has(y) && w.x.has(left) && w.x.has(left+len(line)-1) {
				continue
			}
			for j := range line {
				if !w.y.has(y) || !w.x.has(left+j) {
					line[j] = zeros
				}
			}
		}
		transform(simd.Transform{Channels: w.channels, Pixels: addressOf(pixels, 0), Points: start, PointStride: w.channels * floatBytes})
		tile = w.after(tile, 1)
	}
}

func (w *winograd) multiplyPoints(at piece, scratch []byte) {
	loop := simd.Product{
		Rows:       at.rows,
		Columns:    at.columns,
		Starts:     addressOf(w.starts.in(scratch), 0),
		TileStride: simd.TileRows * addressBytes,
		Runs:       1,
		Steps:      w.channels,
		LeftStep:   floatBytes,
		Right:      addressOf(w.weights, at.column*w.taps()*w.channels),
		RightStep:  at.columns * floatBytes,
		Out:        addressOf(w.products.in(scratch), 0),
		OutStride:  w.tileFloats(at.columns) * floatBytes,
		Low:        -infinity,
		High:       infinity,
	}
	for range w.taps() {
		multiplyAhead(w.set.Floats, loop, w.weights)
		loop.Offset += w.channels * floatBytes
		loop.Right += uintptr(w.channels * loop.RightStep)
		loop.Out += uintptr(at.columns * floatBytes)
	}
}

func (w *winograd) transformProducts(at piece, scratch []byte) {
	pixels, addends := w.pixels.in(scratch), w.addends.in(scratch)
	zeros, spare := addressOf(w.zeros.in(scratch), 0), addressOf(w.spare.in(scratch), 0)
	transform := w.set.FromWinograd[w.side]
	loop := simd.Transform{
		Channels:    at.columns,
		Pixels:      addressOf(pixels, 0),
		Points:      addressOf(w.products.in(scratch), 0),
		PointStride: at.columns * floatBytes,
		Bias:        addressOf(w.bias, at.column),
		Low:         w.low,
		High:        w.high,
	}
	if w.addend != nil {
		loop.Addends = addressOf(addends, 0)
	}
	tile := w.place(at.row)
	for range at.rows {
		top, left := tile.y*w.side, tile.x*w.side
		height, width := min(w.side, w.height-top), min(w.side, w.width-left)
		corner := ((tile.image*w.height+top)*w.width+left)*w.columns + at.column
		for i := range w.side {
			for j := range w.side {
				pixel, addend := spare, zeros
				if i < height && j < width {
					index := corner + (i*w.width+j)*w.columns
					pixel, addend = addressOf(w.out, index), addressOf(w.addend, index)
				}
				pixels[i*w.side+j] = pixel
				addends[i*w.side+j] = addend
			}
		}
		transform(loop)
		for i := range height {
			w.finish(pixels[i*w.side], width, at.columns, w.columns*floatBytes)
		}
		loop.Points += uintptr(w.tileFloats(at.columns) * floatBytes)
		tile = w.after(tile, 1)
	}
}
