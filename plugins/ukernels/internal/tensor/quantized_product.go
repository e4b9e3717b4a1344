package tensor

import (
	"slices"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

// quantized is a [source] of unsigned bytes, which are multiplied by signed ones, each less its zero point.
// The exact sums are then scaled to floats.
type quantized struct {
	source
	// The input's scale and zero point are single elements, which an earlier dispatch may make.
	scale []float32
	zero  []uint8
	// These are by column, and padded for each group. columnSums are those of the weights less their zero points.
	columnScales            []float32
	columnSums, columnZeros []int32
	paddedColumns           int

	scales      region[float32]
	columnTerms region[int32]
}

// readQuantized reads the rest of a product's operands, and completes it.
func readQuantized(set *simd.Tensor, o *operands, p *product, from source) *quantized {
	p.whole = true
	p.multiplier = set.Bytes
	if isSmall := o.flag(); isSmall {
		p.multiplier = set.SmallBytes
	}
	q := &quantized{source: from, paddedColumns: roundUp(p.columns, vectorFloats)}
	q.scale = take[float32](o, "scale", 1)
	q.zero = take[uint8](o, "zero point", 1)
	q.columnScales = take[float32](o, "weights' scales", p.groups, q.paddedColumns)
	q.columnSums = take[int32](o, "weights' sums", p.groups, q.paddedColumns)
	if hasZeros := o.flag(); hasZeros {
		q.columnZeros = take[int32](o, "weights' zero points", p.groups, q.paddedColumns)
	}
	p.epilogue = readEpilogue(set, o, p.rows, p.groups, p.columns)
	return q
}

func (q *quantized) reserve(scratch *layout) {
	q.scales = reserve[float32](scratch, simd.StripColumns)
	q.columnTerms = reserve[int32](scratch, simd.StripColumns)
}

func (q *quantized) adjust(at piece, loop simd.Product, scratch []byte) simd.Product {
	scales, terms := q.scales.in(scratch), q.columnTerms.in(scratch)
	first := at.group*q.paddedColumns + at.column
	for i := range at.columns {
		scales[i] = q.scale[0] * q.columnScales[first+i]
		terms[i] = -int32(q.zero[0]) * q.columnSums[first+i]
	}
	loop.Scales = addressOf(scales, 0)
	loop.ColumnTerms = addressOf(terms, 0)
	loop.ColumnZeros = addressOf(q.columnZeros, first)
	return q.source.adjust(at, loop, scratch)
}

func planQuantizedConvolution(set *simd.Tensor, o *operands) *job {
	c := readConvolution(o, readWindow(o, wordBytes))
	q := readQuantized(set, o, &c.product, c)
	o.require(q.columnZeros == nil, "its weights have zero points")
	if !o.ready(len(c.out)) {
		return nil
	}
	c.zero = q.zero
	rows := c.divideRows(o.workers)
	scratch := c.prepare(rows)
	q.reserve(&scratch)
	return c.job(rows, o.workers, scratch, q)
}

func planQuantizedMatmul(set *simd.Tensor, o *operands) *job {
	rows, depth, columns := o.size("row count"), o.size("depth"), o.size("column count")
	o.require(depth%wordBytes == 0, "its depth of %d is not a multiple of %d", depth, wordBytes)
	p, input := readMatmul(o, rows, depth/wordBytes, columns)
	q := readQuantized(set, o, p, input)
	if !o.ready(len(p.out)) {
		return nil
	}
	blocks := p.divideRows(o.workers)
	var scratch layout
	q.reserve(&scratch)
	if q.columnZeros != nil {
		q.source = summedMatrix{matrix: input, terms: reserve[int32](&scratch, blocks.largest())}
	}
	return p.job(blocks, o.workers, scratch, q)
}

// summedMatrix also sums each row's bytes, which weights with zero points need.
type summedMatrix struct {
	matrix
	terms region[int32]
}

func (m summedMatrix) locate(first, count int, table []uintptr, scratch []byte) {
	m.matrix.locate(first, count, table, scratch)
	terms := m.terms.in(scratch)
	for i := range count {
		terms[i] = -sumBytes(m.words[(first+i)*m.steps:][:m.steps])
	}
}

func (m summedMatrix) adjust(_ piece, loop simd.Product, scratch []byte) simd.Product {
	loop.RowTerms = addressOf(m.terms.in(scratch), 0)
	return loop
}

// sumBytes adds up the even and the odd bytes of many words in the halves of one.
func sumBytes(words []uint32) (sum int32) {
	const evenBytes, withoutCarry = 0x00FF00FF, 128
	for part := range slices.Chunk(words, withoutCarry) {
		var halves uint32
		for _, word := range part {
			halves += word&evenBytes + word>>8&evenBytes
		}
		sum += int32(halves&0xFFFF + halves>>16)
	}
	return sum
}
