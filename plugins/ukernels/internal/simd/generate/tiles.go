package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// side is the number of rows and of columns in a tile.
const side = 16

// multiply writes a function that works on as many of a tile's rows at a time as fill eight registers.
// Step adds to those the products of one tile from each side; lhs points at the first of the rows.
func (t target) multiply(name, in, out string, inBytes int, step func(sums [][]vector, lhs, rhs reg.Register)) {
	t.function(name, fmt.Sprintf("func(out *%s, lhs, rhs *%s, count int, accumulate bool)", out, in))
	perRow := side / t.lanes
	sums := make([][]vector, 8/perRow)
	tile := parameter("out")
	top := parameter("lhs")
	rows := GP64()
	eachSum := func(do func(sum vector, place operand.Mem)) {
		for i := range sums {
			for j, sum := range sums[i] {
				do(sum, at(tile, (i*perRow+j)*t.bytes()))
			}
		}
	}
	for i := range sums {
		sums[i] = t.vectors(perRow)
	}
	MOVQ(operand.U32(side), rows)
	loop("rows", rows, len(sums), func() {
		lhs := GP64()
		rhs := parameter("rhs")
		count := parameter("count")
		accumulate := Load(Param("accumulate"), GP8())
		MOVQ(top, lhs)
		eachSum(func(sum vector, _ operand.Mem) { VXORPS(sum, sum, sum) })
		TESTB(accumulate, accumulate)
		JZ(operand.LabelRef("tiles"))
		eachSum(func(sum vector, place operand.Mem) { VMOVUPS(place, sum) })
		loop("tiles", count, 1, func() {
			step(sums, lhs, rhs)
			advance(lhs, side*side*inBytes)
			advance(rhs, side*side*inBytes)
		})
		eachSum(func(sum vector, place operand.Mem) { VMOVUPS(sum, place) })
		advance(tile, len(sums)*side*4)
		advance(top, len(sums)*side*inBytes)
	})
	finish()
}

func (t target) vectors(count int) (all []vector) {
	for range count {
		all = append(all, t.vector())
	}
	return all
}

func (t target) multiplyF32() {
	t.multiply("multiplyF32", "float32", "float32", 4, func(sums [][]vector, lhs, rhs reg.Register) {
		for k := range side {
			right := t.vectors(len(sums[0]))
			for j, v := range right {
				VMOVUPS(at(rhs, 4*side*k+j*t.bytes()), v)
			}
			for i := range sums {
				left := t.vector()
				VBROADCASTSS(at(lhs, 4*(side*i+k)), left)
				for j, sum := range sums[i] {
					VFMADD231PS(left, right[j], sum)
				}
			}
		}
	})
}

// multiplyI8 widens each pair of bytes to fill a lane, where VPMADDWD multiplies and adds it exactly.
func (t target) multiplyI8() {
	t.multiply("multiplyI8", "int8", "int32", 1, func(sums [][]vector, lhs, rhs reg.Register) {
		pairs := t.vectors(len(sums)) // Each 128 bits have the same four pairs of a row.
		for k := 0; k < side; k += 2 {
			for i := 0; i < len(pairs) && k%8 == 0; i++ {
				narrow := sized(t.bytes() / 2)
				VPBROADCASTQ(at(lhs, side*i+k), narrow)
				VPMOVSXBW(narrow, pairs[i])
			}
			right := t.vectors(len(sums[0]))
			for j, v := range right {
				VPMOVSXBW(at(rhs, side*k+j*t.bytes()/2), v)
			}
			for i := range sums {
				left := t.vector()
				VPSHUFD(operand.U8(k%8/2*0b01010101), pairs[i], left)
				for j, sum := range sums[i] {
					products := t.vector()
					VPMADDWD(right[j], left, products)
					VPADDD(products, sum, sum)
				}
			}
		}
	})
}

// transfer writes a function that calls body for every step pieces. Body gives put the vectors of each piece in turn.
func (t target) transfer(name string, step int, body func(from, fromStride reg.Register, put func(...vector))) {
	t.function(name, "func(to *byte, toStride int, from *byte, fromStride, count int)")
	to := parameter("to")
	toStride := parameter("toStride")
	from := parameter("from")
	fromStride := parameter("fromStride")
	loop("pieces", parameter("count"), step, func() {
		body(from, fromStride, func(piece ...vector) {
			for i, v := range piece {
				VMOVUPS(v, at(to, i*int(v.Size())))
			}
			ADDQ(toStride, to)
		})
	})
	finish()
}

func (t target) rows(elementBytes int) {
	size := min(t.bytes(), side*elementBytes)
	t.transfer(fmt.Sprintf("rows%d", 8*elementBytes), 1, func(from, fromStride reg.Register, put func(...vector)) {
		var row []vector
		for offset := 0; offset < side*elementBytes; offset += size {
			row = append(row, sized(size))
			VMOVUPS(at(from, offset), row[len(row)-1])
		}
		ADDQ(fromStride, from)
		put(row...)
	})
}

// shuffle transposes within each 128 bits. Each perfect shuffle rotates the bits of an element's index by one, until
// the register's number and the position in it have swapped.
func shuffle(square []vector, low, high func(...operand.Op)) []vector {
	for done := 1; done < len(square); done *= 2 {
		var shuffled []vector
		for i, first := range square[:len(square)/2] {
			second := square[i+len(square)/2]
			a := sized(int(first.Size()))
			b := sized(int(first.Size()))
			low(second, first, a)
			high(second, first, b)
			shuffled = append(shuffled, a, b)
		}
		square = shuffled
	}
	return square
}

// columns transposes 16 bytes of each row at a time. Each 128 bits of a group of registers hold a square of their own.
func (t target) columns(elementBytes int) {
	width := 16 / elementBytes
	size := min(t.bytes(), side*elementBytes)
	low := VPUNPCKLDQ
	high := VPUNPCKHDQ
	if elementBytes == 2 {
		low = VPUNPCKLWD
		high = VPUNPCKHWD
	}
	t.transfer(fmt.Sprintf("columns%d", 8*elementBytes), width, func(from, fromStride reg.Register, put func(...vector)) {
		columns := make([][]vector, width)
		row := GP64()
		MOVQ(from, row)
		advance(from, 16)
		for range side * elementBytes / size {
			square := make([]vector, width)
			for i := range size / elementBytes {
				if i < width {
					square[i] = sized(size)
				}
				insert128(i/width, at(row, 0), square[i%width])
				ADDQ(fromStride, row)
			}
			for i, part := range shuffle(square, low, high) {
				columns[i] = append(columns[i], part)
			}
		}
		for _, column := range columns {
			put(column...)
		}
	})
}

// byteColumns transposes 8 bytes of each row at a time. Interleaving the two halves of the rows is its first shuffle.
func (t target) byteColumns() {
	const width = 8
	t.transfer("columns8", width, func(from, fromStride reg.Register, put func(...vector)) {
		square := make([]vector, width)
		row := GP64()
		MOVQ(from, row)
		advance(from, width)
		for i := range side {
			v := XMM()
			VMOVQ(at(row, 0), v)
			ADDQ(fromStride, row)
			if i < width {
				square[i] = v
			} else {
				VPUNPCKLBW(v, square[i-width], square[i-width])
			}
		}
		for _, column := range shuffle(square, VPUNPCKLBW, VPUNPCKHBW) {
			put(column)
		}
	})
}
