package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
)

// These are minimax fits, with the highest power first.
var (
	// powerOfTwo is 2^x from -0.5 to 0.5, with a relative error of 1e-7.
	powerOfTwo = []float64{0.0013264742, 0.009671518, 0.055507336, 0.24022242, 0.693147, 1}
	// A tail is the logarithm, to base 2, of the share of -x that a GELU lets through, for x from 0 to tailEnd.
	// Either puts the GELU out by 2e-7 at most.
	erfTail  = []float64{2.5043088e-05, -0.00069922453, 0.007853949, -0.05307048, -0.45901397, -1.1511289, -0.9999995}
	tanhTail = []float64{
		-2.479631e-05, 0.00041366377, -0.002277932, 0.0033010463, 0.0045121834, -0.04990044, -0.45959765, -1.1510714, -1.0000005,
	}
)

const tailEnd = 6

// exp2 returns 2^x, for x from -127 to 127. It is 0 below -126.5, and changes x.
func (t target) exp2(x vector) vector {
	whole, rounded := t.vector(), t.vector()
	VCVTPS2DQ(x, whole)
	VCVTDQ2PS(whole, rounded)
	VSUBPS(rounded, x, x)
	VPADDD(t.bits(exponentBias), whole, whole)
	VPSLLD(operand.U8(mantissaBits), whole, whole)
	power := t.polynomial(x, powerOfTwo...)
	VMULPS(whole, power, power)
	return power
}

// falling returns e^x for x up to 0, and changes x.
func (t target) falling(x vector) vector {
	VMULPS(t.float(math.Log2E), x, x)
	VMAXPS(x, t.float(-exponentBias), x)
	return t.exp2(x)
}

// inPlace writes a function that replaces each vector of a Block by what body leaves in it.
func (t target) inPlace(name string, body func(x vector, l lanes, in position)) {
	t.takes(name, "Block")
	row, columns := loadField("Start"), t.span("Columns")
	repeat(field("Rows"), 1, func() {
		columns.each(func(l lanes, in position) {
			x := l.load(in(row))
			body(x, l, in)
			l.store(x, in(row))
		})
		ADDQ(field("Stride"), row)
	})
	finish()
}

func (t target) activations() {
	t.inPlace("scaleColumns", func(x vector, l lanes, in position) {
		VMULPS(l.operand(in(loadField("Factors"))), x, x)
	})
	for _, activation := range []struct {
		name  string
		apply func(x vector)
	}{
		{"leakyRelu", t.leakyRelu},
		{"gelu", func(x vector) { t.gelu(x, erfTail) }},
		{"tanhGelu", func(x vector) { t.gelu(x, tanhTail) }},
		{"swish", t.swish},
		{"hardSwish", t.hardSwish},
	} {
		t.inPlace(activation.name, func(x vector, _ lanes, _ position) { activation.apply(x) })
	}
}

func (t target) leakyRelu(x vector) {
	scaled := t.broadcast(field("Slope"))
	VMULPS(x, scaled, scaled)
	t.replaceWhere(x, x, less, t.zero(), scaled)
}

// gelu is max(x, 0) less |x| times the tail at |x|.
func (t target) gelu(x vector, tail []float64) {
	size := t.bits(signBit - 1)
	VANDPS(x, size, size)
	VMINPS(t.float(tailEnd), size, size)
	share := t.exp2(t.polynomial(size, tail...))
	VMAXPS(x, t.zero(), x)
	VFNMADD231PS(size, share, x)
}

// swish is x over 1 + e^(-slope x).
func (t target) swish(x vector) {
	exponent := t.broadcast(field("Slope"))
	VMULPS(t.float(-math.Log2E), exponent, exponent)
	VMULPS(x, exponent, exponent)
	VMAXPS(t.float(-exponentBias), exponent, exponent)
	VMINPS(t.float(exponentBias+1), exponent, exponent) // That makes infinity.
	divisor := t.exp2(exponent)
	VADDPS(t.float(1), divisor, divisor)
	VDIVPS(divisor, x, x)
}

func (t target) hardSwish(x vector) {
	gate := t.float(0.5)
	VFMADD231PS(t.float(1.0/6), x, gate)
	VMAXPS(t.zero(), gate, gate)
	VMINPS(t.float(1), gate, gate)
	VMULPS(gate, x, x)
}
