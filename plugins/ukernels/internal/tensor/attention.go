package tensor

import (
	"math"
	"slices"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

const (
	// The scores of cachedKeys stay in the first cache.
	cachedKeys = 96
	// Scores and their like are kept a strip wide, with a column for each query.
	strip      = simd.StripColumns
	stripBytes = strip * floatBytes
)

var ones = slices.Repeat([]float32{1}, strip)

// heads is a matrix for each head of each item of a batch. The strides count floats, and may be 0.
type heads struct {
	floats                             []float32
	batchStride, headStride, rowStride int
}

func (a *attention) readHeads(o *operands, name string, rows, columns int) heads {
	h := heads{batchStride: o.size("batch stride"), headStride: o.size("head stride"), rowStride: o.size("row stride")}
	reach := 0
	if times(a.batch, a.heads, rows, columns) > 0 {
		reach = times(a.batch-1, h.batchStride) + times(a.heads-1, h.headStride) + times(rows-1, h.rowStride) + columns
	}
	h.floats = take[float32](o, name, reach)
	return h
}

func (a *attention) readResult(o *operands, name string, columns int) heads {
	h := a.readHeads(o, name, a.queries, columns)
	o.require(times(a.batch, a.heads, a.queries, columns) <= len(h.floats), "the rows of its %s overlap", name)
	return h
}

// from returns what starts at a row of one head.
func (h *heads) from(item, head, row int) []float32 {
	if h.floats == nil {
		return nil
	}
	return h.floats[item*h.batchStride+head*h.headStride+row*h.rowStride:]
}

// attention is softmax(scale Q K' + mask) V. A part takes up to a strip of one head's queries through all the keys, a
// block at a time. It works on the transposes, so keys and values are read where they lie and only queries are moved.
type attention struct {
	set                                            *simd.Tensor
	batch, heads, queries, keys, depth, valueDepth int
	scale                                          float32
	// zeroesNaN gives a query whose weights are NaN, as when all its keys are masked, weights of 0.
	zeroesNaN                    bool
	query, key, value, mask, out heads
	// weights gets the softmax itself, if the model wants that too. All the keys are then one block.
	weights   heads
	blocks    division
	blockKeys int

	transposed, scores, mixed          region[float32]
	greatest, sums, factors            region[float32]
	keyStarts, valueStarts, maskStarts region[uintptr]
}

func planAttention(set *simd.Tensor, o *operands) *job {
	a := &attention{
		set:        set,
		blockKeys:  cachedKeys,
		batch:      o.size("batch"),
		heads:      o.size("head count"),
		queries:    o.size("query count"),
		keys:       o.size("key count"),
		depth:      o.positive("depth"),
		valueDepth: o.size("depth of values"),
		scale:      o.float(),
		zeroesNaN:  o.flag(),
	}
	hasMask, keepsWeights := o.flag(), o.flag()
	a.query = a.readHeads(o, "queries", a.queries, a.depth)
	a.key = a.readHeads(o, "keys", a.keys, a.depth)
	a.value = a.readHeads(o, "values", a.keys, a.valueDepth)
	// The binding then bounds the work of a part.
	o.require(a.key.floats == nil || a.keys == 1 || a.key.rowStride >= a.depth, "the rows of its keys overlap")
	if hasMask {
		a.mask = a.readHeads(o, "mask", a.queries, a.keys)
	}
	a.out = a.readResult(o, "result", a.valueDepth)
	if keepsWeights {
		a.weights = a.readResult(o, "weights", a.keys)
		a.blockKeys = a.keys
	}
	if !o.ready(len(a.out.floats) + len(a.weights.floats)) {
		return nil
	}
	if a.hasFewQueries() {
		return a.byQuery()
	}

	a.blocks = divide(a.queries, vectorFloats, max(divideUp(a.queries, strip), divideUp(o.workers, a.batch*a.heads)))
	j := &job{parts: a.batch * a.heads * a.blocks.pieces, run: a.run}
	a.transposed = reserve[float32](&j.scratch, a.depth*strip)
	a.scores = reserve[float32](&j.scratch, a.blockKeys*strip)
	a.mixed = reserve[float32](&j.scratch, a.valueDepth*strip)
	a.greatest = reserve[float32](&j.scratch, strip)
	a.sums = reserve[float32](&j.scratch, strip)
	a.factors = reserve[float32](&j.scratch, strip)
	a.keyStarts = reserve[uintptr](&j.scratch, a.blockKeys)
	a.maskStarts = reserve[uintptr](&j.scratch, a.blockKeys)
	a.valueStarts = reserve[uintptr](&j.scratch, a.valueDepth)
	return j
}

// queries is those of one part.
type queries struct {
	item, head   int
	first, count int
	scratch      []byte
}

// columns is in whole vectors. What the spare lanes hold is never stored.
func (q *queries) columns() int { return roundUp(q.count, vectorFloats) }

func (a *attention) run(part int, scratch []byte) {
	matrix := part / a.blocks.pieces
	q := &queries{item: matrix / a.heads, head: matrix % a.heads, scratch: scratch}
	q.first, q.count = a.blocks.piece(part % a.blocks.pieces)
	a.begin(q)
	for first := 0; first < a.keys; first += a.blockKeys {
		count := min(a.blockKeys, a.keys-first)
		a.score(q, first, count)
		a.mix(q, first, count)
	}
	a.end(q)
}

func (a *attention) begin(q *queries) {
	transposed := a.transposed.in(q.scratch)
	transpose(a.set, transposed, strip, a.query.from(q.item, q.head, q.first), a.query.rowStride, q.count, a.depth)
	greatest, sums, factors := a.greatest.in(q.scratch), a.sums.in(q.scratch), a.factors.in(q.scratch)
	for i := range q.columns() {
		greatest[i] = -math.MaxFloat32 // Minus infinity, less itself, would be NaN.
		sums[i] = 0
		factors[i] = a.scale
	}
	a.scaleColumns(q, transposed)
	fillTable(a.keyStarts.in(q.scratch), addressOf(a.key.from(q.item, q.head, 0), 0), a.key.rowStride*floatBytes)
	fillTable(a.valueStarts.in(q.scratch), addressOf(a.value.from(q.item, q.head, 0), 0), floatBytes)
}

func (a *attention) scaleColumns(q *queries, block []float32) {
	a.set.ScaleColumns(simd.Block{
		Start:   addressOf(block, 0),
		Rows:    len(block) / strip,
		Columns: q.columns(),
		Stride:  stripBytes,
		Factors: addressOf(a.factors.in(q.scratch), 0),
	})
}

// loop returns what both products have in common.
func (q *queries) loop(starts []uintptr, right, out []float32) simd.Product {
	return simd.Product{
		Columns:    q.columns(),
		Starts:     addressOf(starts, 0),
		TileStride: simd.TileRows * addressBytes,
		Runs:       1,
		Right:      addressOf(right, 0),
		RightStep:  stripBytes,
		Ahead:      addressOf(out, 0),
		Out:        addressOf(out, 0),
		OutStride:  stripBytes,
		Low:        -infinity,
		High:       infinity,
	}
}

// score leaves the weights of some keys in scores, and the decay of the earlier ones in factors.
func (a *attention) score(q *queries, first, count int) {
	scores := a.scores.in(q.scratch)
	loop := q.loop(a.keyStarts.in(q.scratch), a.transposed.in(q.scratch), scores)
	loop.Rows = count
	loop.Offset = first * a.key.rowStride * floatBytes
	loop.Steps = a.depth
	loop.LeftStep = floatBytes
	if mask := a.mask.from(q.item, q.head, q.first); mask != nil {
		a.spreadMask(q, mask[first:], count)
		loop.Addend = loop.Out
	}
	a.set.Floats.Multiply(loop)
	a.set.Exponentiate(simd.Scores{
		Start:    loop.Out,
		Keys:     count,
		Columns:  q.columns(),
		Greatest: addressOf(a.greatest.in(q.scratch), 0),
		Sums:     addressOf(a.sums.in(q.scratch), 0),
		Decay:    addressOf(a.factors.in(q.scratch), 0),
	})
}

// spreadMask fills scores with the mask for some keys. If the queries share it, that is a product with a row of ones.
func (a *attention) spreadMask(q *queries, mask []float32, count int) {
	scores := a.scores.in(q.scratch)
	if a.mask.rowStride != 0 {
		transpose(a.set, scores, strip, mask, a.mask.rowStride, q.count, count)
		return
	}
	starts := a.maskStarts.in(q.scratch)[:count]
	fillTable(starts, addressOf(mask, 0), floatBytes)
	loop := q.loop(starts, ones, scores)
	loop.Rows = count
	loop.Steps = 1
	a.set.Floats.Multiply(loop)
}

// mix adds those keys' values, by their weights.
func (a *attention) mix(q *queries, first, count int) {
	mixed := a.mixed.in(q.scratch)
	loop := q.loop(a.valueStarts.in(q.scratch), a.scores.in(q.scratch), mixed)
	loop.Rows = a.valueDepth
	loop.Offset = first * a.value.rowStride * floatBytes
	loop.Steps = count
	loop.LeftStep = a.value.rowStride * floatBytes
	if first > 0 {
		a.scaleColumns(q, mixed)
		loop.Addend = loop.Out
	}
	a.set.Floats.Multiply(loop)
}

func (a *attention) end(q *queries) {
	factors := a.factors.in(q.scratch)
	for i, sum := range a.sums.in(q.scratch)[:q.count] {
		factors[i] = 1 / sum
	}
	a.store(q, &a.out, a.mixed.in(q.scratch))
	a.store(q, &a.weights, a.scores.in(q.scratch))
}

// store divides each query's column by its sum, and writes it as a row.
func (a *attention) store(q *queries, to *heads, block []float32) {
	out, width := to.from(q.item, q.head, q.first), len(block)/strip
	if out == nil {
		return
	}
	a.scaleColumns(q, block)
	for first := 0; first < q.count; first += vectorFloats { // The caches follow only so many rows at once.
		transpose(a.set, out[first*to.rowStride:], to.rowStride, block[first:], strip, width, min(vectorFloats, q.count-first))
	}
	for i, sum := range a.sums.in(q.scratch)[:q.count] {
		hasWeights := sum > 0
		if !hasWeights && (a.zeroesNaN || a.keys == 0) {
			clear(out[i*to.rowStride:][:width])
		}
	}
}
