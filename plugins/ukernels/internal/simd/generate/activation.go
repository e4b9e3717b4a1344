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

// together is how many vectors take each step side by side. One alone would wait for its own results.
func (t target) together() int {
	if t.avx512() {
		return 4
	}
	return 2
}

// withConstant applies an instruction to each vector and a constant. VMAXPS and VMINPS then keep NaN.
func withConstant(apply func(...operand.Op), constant vector, vectors []vector) {
	for _, v := range vectors {
		apply(v, constant, v)
	}
}

func (t target) multiples(factor vector, vectors []vector) []vector {
	results := t.vectors(len(vectors))
	for i, v := range vectors {
		VMULPS(v, factor, results[i])
	}
	return results
}

func (t target) polynomials(xs []vector, coefficients []float64) []vector {
	var sums []vector
	for range xs {
		sums = append(sums, t.float(coefficients[0]))
	}
	for _, coefficient := range coefficients[1:] {
		term := t.float(coefficient)
		for i, x := range xs {
			VFMADD213PS(term, x, sums[i])
		}
	}
	return sums
}

// exp2 replaces each x, from -127 to 128, by 2^x. That is 0 at the one end, with denormals flushed, and infinity at the other.
func (t target) exp2(xs []vector) {
	wholes := t.vectors(len(xs))
	for i, x := range xs {
		t.round(toNearest, x, wholes[i])
		VSUBPS(wholes[i], x, x)
	}
	for i, power := range t.polynomials(xs, powerOfTwo) {
		if t.avx512() {
			VSCALEFPS(wholes[i], power, xs[i])
			continue
		}
		VCVTPS2DQ(wholes[i], wholes[i])
		VPADDD(t.bits(exponentBias), wholes[i], wholes[i])
		VPSLLD(operand.U8(mantissaBits), wholes[i], wholes[i])
		VMULPS(wholes[i], power, xs[i])
	}
}

// falling replaces each x, which is 0 at most, by e^x.
func (t target) falling(xs ...vector) {
	withConstant(VMULPS, t.float(math.Log2E), xs)
	withConstant(VMAXPS, t.float(-exponentBias), xs)
	t.exp2(xs)
}

// inPlace writes a function that replaces the vectors of a Block by what body leaves in them.
func (t target) inPlace(name string, body func(xs []vector, l lanes, in position)) {
	t.takes(name, "Block")
	row, columns := loadField("Start"), t.span("Columns")
	repeat(field("Rows"), 1, func() {
		columns.inGroups(t.together(), func(count int, l lanes, in position) {
			var xs []vector
			for i := range count {
				xs = append(xs, l.load(in(row).Offset(i*t.bytes())))
			}
			body(xs, l, in)
			for i, x := range xs {
				l.store(x, in(row).Offset(i*t.bytes()))
			}
		})
		ADDQ(field("Stride"), row)
	})
	finish()
}

func (t target) activations() {
	t.inPlace("scaleColumns", func(xs []vector, l lanes, in position) {
		factors := in(loadField("Factors"))
		for i, x := range xs {
			VMULPS(l.operand(factors.Offset(i*t.bytes())), x, x)
		}
	})
	for _, activation := range []struct {
		name  string
		apply func(xs []vector)
	}{
		{"leakyRelu", t.leakyRelu},
		{"gelu", func(xs []vector) { t.gelu(xs, erfTail) }},
		{"tanhGelu", func(xs []vector) { t.gelu(xs, tanhTail) }},
		{"swish", t.swish},
		{"hardSwish", t.hardSwish},
	} {
		t.inPlace(activation.name, func(xs []vector, _ lanes, _ position) { activation.apply(xs) })
	}
}

func (t target) leakyRelu(xs []vector) {
	zero := t.zero()
	for i, scaled := range t.multiples(t.broadcast(field("Slope")), xs) {
		t.replaceWhere(xs[i], xs[i], less, zero, scaled)
	}
}

// gelu is max(x, 0) less |x| times the tail at |x|.
func (t target) gelu(xs []vector, tail []float64) {
	sizes, unsigned, end := t.vectors(len(xs)), t.bits(signBit-1), t.float(tailEnd)
	for i, size := range sizes {
		VANDPS(xs[i], unsigned, size)
		VMINPS(end, size, size)
	}
	shares := t.polynomials(sizes, tail)
	t.exp2(shares)
	withConstant(VMAXPS, t.zero(), xs)
	for i, x := range xs {
		VFNMADD231PS(sizes[i], shares[i], x)
	}
}

// swish is x over 1 + e^(-slope x).
func (t target) swish(xs []vector) {
	factor := t.broadcast(field("Slope"))
	VMULPS(t.float(-math.Log2E), factor, factor)
	divisors := t.multiples(factor, xs)
	withConstant(VMAXPS, t.float(-exponentBias), divisors)
	withConstant(VMINPS, t.float(exponentBias+1), divisors)
	t.exp2(divisors)
	withConstant(VADDPS, t.float(1), divisors)
	for i, x := range xs {
		VDIVPS(divisors[i], x, x)
	}
}

func (t target) hardSwish(xs []vector) {
	gates := t.polynomials(xs, []float64{1.0 / 6, 0.5})
	withConstant(VMAXPS, t.zero(), gates)
	withConstant(VMINPS, t.float(1), gates)
	for i, x := range xs {
		VMULPS(gates[i], x, x)
	}
}
