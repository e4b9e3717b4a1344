package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
)

// The predicates of VCMPPS, and the rounding modes that raise no exception.
const (
	equal, less, notLess, notGreaterOrEqual operand.U8 = 0x00, 0x11, 0x15, 0x19
	toNearest, down, up                     operand.U8 = 0x08, 0x09, 0x0A
)

const (
	signBit      = 1 << 31
	mantissaBits = 23
	exponentBias = 127
	// The first part of ln 2 has so few bits that its product with an exponent is exact.
	ln2High = 0x2C6 / 1024.0
	ln2Low  = math.Ln2 - ln2High
)

// each writes a function that replaces each vector a by what body leaves in it. A unary body has no b.
func (t target) each(name string, binary bool, body func(a, b vector)) {
	t.function(name, "func(out, a, b *uint32, count int)")
	out, left, count := parameter("out"), parameter("a"), parameter("count")
	right := left
	if binary {
		right = parameter("b")
	}
	loop("vectors", count, t.lanes, func() {
		a, b := t.vector(), t.vector()
		VMOVUPS(at(left, 0), a)
		advance(left, t.bytes())
		if binary {
			VMOVUPS(at(right, 0), b)
			advance(right, t.bytes())
		}
		body(a, b)
		VMOVUPS(a, at(out, 0))
		advance(out, t.bytes())
	})
	finish()
}

func (t target) elementwise() {
	type instruction struct {
		name string
		emit func(...operand.Op)
	}
	for _, in := range []instruction{
		{"addF32", VADDPS}, {"subF32", VSUBPS}, {"mulF32", VMULPS}, {"divF32", VDIVPS},
		{"addI32", VPADDD}, {"subI32", VPSUBD}, {"mulI32", VPMULLD}, {"andI32", VANDPS}, {"orI32", VORPS}, {"xorI32", VXORPS},
	} {
		t.each(in.name, true, func(a, b vector) { in.emit(b, a, a) })
	}
	for _, in := range []instruction{{"shlI32", VPSLLVD}, {"shrsI32", VPSRAVD}, {"shruI32", VPSRLVD}} {
		t.each(in.name, true, func(a, b vector) {
			VANDPS(t.bits(31), b, b)
			in.emit(b, a, a)
		})
	}
	unary := func(name string, body func(vector)) { t.each(name, false, func(a, _ vector) { body(a) }) }
	unary("absF32", func(a vector) { VANDPS(t.bits(signBit-1), a, a) })
	unary("negF32", func(a vector) { VXORPS(t.bits(signBit), a, a) })
	unary("ceilF32", func(a vector) { t.round(up, a, a) })
	unary("floorF32", func(a vector) { t.round(down, a, a) })
	unary("rsqrtF32", func(a vector) {
		VSQRTPS(a, a)
		VDIVPS(a, t.float(1), a)
	})
	unary("ctlzI32", t.leadingZeros)
	unary("expF32", t.exp)
	unary("logF32", t.log)
}

// leadingZeros reads the position of the top bit from the exponent of a conversion to float.
func (t target) leadingZeros(a vector) {
	shifted := t.vector()
	VPSRLD(operand.U8(8), a, shifted)
	VANDNPS(a, shifted, a) // A clear bit below the top one keeps the conversion from rounding up past it.
	VCVTDQ2PS(a, a)
	VPSRLD(operand.U8(mantissaBits), a, a)
	VPSUBUSW(a, t.bits(exponentBias+31), a) // This saturates to 0 if the sign was set.
	VPMINSD(t.bits(32), a, a)
}

// polynomial returns the value at x, given the coefficients from the highest power down.
func (t target) polynomial(x vector, coefficients ...float64) vector {
	return t.polynomials([]vector{x}, coefficients)[0]
}

// exp computes 2^k * e^(x - k ln 2).
func (t target) exp(x vector) {
	VMAXPS(x, t.float(-110), x) // Past these the result is 0 or infinite. A NaN gets through.
	VMINPS(x, t.float(90), x)
	k, half := t.vector(), t.vector()
	VMULPS(t.float(math.Log2E), x, k)
	t.round(toNearest, k, k)
	VFNMADD231PS(t.float(ln2High), k, x)
	VFNMADD231PS(t.float(ln2Low), k, x)
	result := t.polynomial(x, 1.0/5040, 1.0/720, 1.0/120, 1.0/24, 1.0/6, 1.0/2, 1, 1)
	// 2^k may not be a normal number, but each of its halves is.
	VCVTPS2DQ(k, k)
	VPSRAD(operand.U8(1), k, half)
	VPSUBD(half, k, k)
	for _, power := range []vector{half, k} {
		VPSLLD(operand.U8(mantissaBits), power, power)
		VPADDD(t.float(1), power, power)
	}
	VMULPS(half, result, result)
	VMULPS(k, result, x)
}

// log writes x as 2^k * (1+f), with 1+f between the square roots of 1/2 and 2. Then with s = f/(2+f), ln(1+f) is
// 2s + 2s^3/3 + 2s^5/5 + ..., and 2s is f - sf.
func (t target) log(x vector) {
	const smallestNormal = 0x1p-126
	f, k, s, square := t.vector(), t.vector(), t.vector(), t.vector()
	scale, scaleExponent := t.float(1), t.float(0)
	t.replaceWhere(scale, x, less, t.float(smallestNormal), t.float(1<<mantissaBits))
	t.replaceWhere(scaleExponent, x, less, t.float(smallestNormal), t.float(mantissaBits))
	VMULPS(scale, x, f)
	VPSUBD(t.float(math.Sqrt2/2), f, f)
	VPSRAD(operand.U8(mantissaBits), f, k)
	VCVTDQ2PS(k, k)
	VSUBPS(scaleExponent, k, k)
	VANDPS(t.bits(1<<mantissaBits-1), f, f)
	VPADDD(t.float(math.Sqrt2/2), f, f)
	VSUBPS(t.float(1), f, f)
	VADDPS(t.float(2), f, s)
	VDIVPS(s, f, s)
	VMULPS(s, s, square)
	result := t.polynomial(square, 2.0/9, 2.0/7, 2.0/5, 2.0/3)
	VFMSUB213PS(f, square, result)
	VFMADD213PS(f, s, result)
	VFMADD231PS(t.float(ln2Low), k, result)
	VFMADD231PS(t.float(ln2High), k, result)
	t.replaceWhere(result, x, notLess, t.float(math.Inf(1)), x)
	t.replaceWhere(result, x, notGreaterOrEqual, t.float(0), t.float(math.NaN()))
	t.replaceWhere(result, x, equal, t.float(0), t.float(math.Inf(-1)))
	VMOVAPS(result, x)
}
