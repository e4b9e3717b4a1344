package main

import (
	"fmt"
	"math"
	"slices"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type matrix [][]float64

// winograd writes the transforms for a 3x3 window that interpolates at the points, and at infinity.
// The front end transforms the weights with the same points.
func (t target) winograd(points ...float64) {
	side := len(points) - 1
	t.toWinograd(side, inputMatrix(points))
	t.fromWinograd(side, outputMatrix(points))
}

// inputMatrix has, for each point, the coefficients of the polynomial whose roots are the other points.
func inputMatrix(points []float64) matrix {
	var rows matrix
	for skipped := range len(points) + 1 {
		row := make([]float64, len(points)+1)
		row[0] = 1
		for i, root := range points {
			if i == skipped {
				continue
			}
			for power := len(row) - 1; power > 0; power-- {
				row[power] = row[power-1] - root*row[power]
			}
			row[0] *= -root
		}
		rows = append(rows, row)
	}
	return rows
}

// outputMatrix has the powers of the points. Infinity counts only for the highest.
func outputMatrix(points []float64) matrix {
	rows := make(matrix, len(points)-1)
	for power := range rows {
		for _, point := range points {
			rows[power] = append(rows[power], math.Pow(point, float64(power)))
		}
		rows[power] = append(rows[power], 0)
	}
	rows[len(rows)-1][len(points)] = 1
	return rows
}

// combine returns the sum of the vectors times the factors.
func (t target) combine(factors []float64, vectors []vector) vector {
	unit := slices.Index(factors, 1)
	sum := t.vector()
	if unit >= 0 {
		VMOVAPS(vectors[unit], sum)
	} else {
		VXORPS(sum, sum, sum)
	}
	for i, factor := range factors {
		switch {
		case i == unit || factor == 0:
		case factor == 1:
			VADDPS(vectors[i], sum, sum)
		case factor == -1:
			VSUBPS(vectors[i], sum, sum)
		default:
			VFMADD231PS(t.float(factor), vectors[i], sum)
		}
	}
	return sum
}

// transform applies m to the rows and then to the columns of a square, one vector of channels at a time.
// It reads row by row, and writes column by column.
func (t target) transform(m matrix, read func(index int, channel reg.Register) vector, write func(index int, channel reg.Register, v vector)) {
	from, to := len(m[0]), len(m)
	between, channel := GP64(), GP64()
	LEAQ(AllocLocal((from*to+1)*t.bytes()).Offset(t.bytes()-1), between)
	ANDQ(operand.I8(-t.bytes()), between)
	XORQ(channel, channel)
	repeat(field("Channels"), t.lanes, func() {
		for row := range from {
			var line []vector
			for column := range from {
				line = append(line, read(row*from+column, channel))
			}
			for column, factors := range m {
				VMOVAPS(t.combine(factors, line), at(between, (row*to+column)*t.bytes()))
			}
		}
		for column := range to {
			var line []vector
			for row := range from {
				line = append(line, t.all().load(at(between, (row*to+column)*t.bytes())))
			}
			for row, factors := range m {
				write(row*to+column, channel, t.combine(factors, line))
			}
		}
		advance(channel, t.bytes())
	})
	finish()
}

func pixel(table reg.Register, index int, channel reg.Register) operand.Mem {
	return operand.Mem{Base: load(at(table, 8*index)), Index: channel, Scale: 1}
}

func point(points, stride reg.Register, index int, channel reg.Register) operand.Mem {
	address := GP64()
	IMUL3Q(operand.U32(index), stride, address)
	ADDQ(points, address)
	return operand.Mem{Base: address, Index: channel, Scale: 1}
}

func (t target) toWinograd(side int, m matrix) {
	t.takes(fmt.Sprint("toWinograd", side), "Transform")
	pixels, points, stride := loadField("Pixels"), loadField("Points"), loadField("PointStride")
	t.transform(m,
		func(index int, channel reg.Register) vector { return t.all().load(pixel(pixels, index, channel)) },
		func(index int, channel reg.Register, v vector) { VMOVUPS(v, point(points, stride, index, channel)) },
	)
}

func (t target) fromWinograd(side int, m matrix) {
	t.takes(fmt.Sprint("fromWinograd", side), "Transform")
	pixels, points, stride := loadField("Pixels"), loadField("Points"), loadField("PointStride")
	bias, addends := loadField("Bias"), loadField("Addends")
	t.transform(m,
		func(index int, channel reg.Register) vector {
			return t.all().load(point(points, stride, index, channel))
		},
		func(index int, channel reg.Register, v vector) {
			VADDPS(operand.Mem{Base: bias, Index: channel, Scale: 1}, v, v)
			TESTQ(addends, addends)
			unless(JE, func() { VADDPS(pixel(addends, index, channel), v, v) })
			t.clamp(v)
			VMOVUPS(v, pixel(pixels, index, channel))
		},
	)
}
