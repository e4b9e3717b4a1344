package tensor

import (
	"encoding/binary"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

const stepBytes = 4

// quantizedMatmul multiplies unsigned bytes by signed ones, each less its zero point, and scales the exact sums to floats.
type quantizedMatmul struct {
	product
	depth int
	input []uint8
	// The input's scale and zero point are single elements, which an earlier dispatch may make.
	scale []float32
	zero  []uint8
	// These are by column. columnSums are those of the weights less their zero points.
	columnScales            []float32
	columnSums, columnZeros []int32
	hasZeros                bool

	scales                region[float32]
	columnTerms, rowTerms region[int32]
}

func planQuantizedMatmul(set *simd.Tensor, o *operands) *job {
	rows, depth, columns := o.size("row count"), o.size("depth"), o.size("column count")
	o.require(depth%stepBytes == 0, "its depth of %d is not a multiple of %d", depth, stepBytes)
	isSmall, hasZeros := o.flag(), o.flag()
	padded := roundUp(columns, vectorFloats)
	q := &quantizedMatmul{depth: depth, hasZeros: hasZeros}
	q.input = take[uint8](o, "input", rows, depth)
	q.scale = take[float32](o, "scale", 1)
	q.zero = take[uint8](o, "zero point", 1)
	q.product = product{
		multiplier: set.Bytes,
		rows:       rows,
		groups:     1,
		columns:    columns,
		runs:       1,
		steps:      depth / stepBytes,
		weights:    take[uint32](o, "weights", depth/stepBytes, padded),
		inputBytes: len(q.input),
		whole:      true,
	}
	if isSmall {
		q.multiplier = set.SmallBytes
	}
	q.columnScales = take[float32](o, "weights' scales", padded)
	q.columnSums = take[int32](o, "weights' sums", padded)
	q.columnZeros = take[int32](o, "weights' zero points", padded)
	q.epilogue = readEpilogue(set, o, rows, 1, columns)
	if !o.ready(len(q.out)) {
		return nil
	}
	blocks := q.divideRows(o.workers)
	var scratch layout
	q.scales = reserve[float32](&scratch, simd.StripColumns)
	q.columnTerms = reserve[int32](&scratch, simd.StripColumns)
	q.rowTerms = reserve[int32](&scratch, blocks.largest())
	return q.job(blocks, scratch, q.locate)
}

func (q *quantizedMatmul) locate(at piece, table []uintptr, loop simd.Product, scratch []byte) simd.Product {
	fillTable(table[:at.rows], addressOf(q.input, at.row*q.depth), q.depth)
	scales, terms := q.scales.in(scratch), q.columnTerms.in(scratch)
	for i := range at.columns {
		scales[i] = q.scale[0] * q.columnScales[at.column+i]
		terms[i] = -int32(q.zero[0]) * q.columnSums[at.column+i]
	}
	loop.Scales = addressOf(scales, 0)
	loop.ColumnTerms = addressOf(terms, 0)
	if q.hasZeros {
		rowTerms := q.rowTerms.in(scratch)
		for i := range at.rows {
			rowTerms[i] = -sumBytes(q.input[(at.row+i)*q.depth:][:q.depth])
		}
		loop.RowTerms = addressOf(rowTerms, 0)
		loop.ColumnZeros = addressOf(q.columnZeros, at.column)
	}
	return loop
}

// sumBytes takes eight at a time, as four sums of pairs that one multiplication adds up.
func sumBytes(row []uint8) (sum int32) {
	const evenBytes, eachPair = 0x00FF00FF00FF00FF, 0x0001000100010001
	for ; len(row) >= 8; row = row[8:] {
		word := binary.LittleEndian.Uint64(row)
		sum += int32((word&evenBytes + word>>8&evenBytes) * eachPair >> 48)
	}
	for _, b := range row {
		sum += int32(b)
	}
	return sum
}
