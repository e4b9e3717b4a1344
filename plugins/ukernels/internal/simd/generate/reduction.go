package main

import (
	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
)

const stripBytes = 64 * 4

// exponentiate takes one vector of queries at a time, so that nothing is summed across lanes.
func (t target) exponentiate() {
	t.takes("exponentiate", "Scores")
	column := GP64()
	XORQ(column, column)
	of := func(name string) operand.Mem { return operand.Mem{Base: loadField(name), Index: column, Scale: 1} }
	inGroups := func(body func(scores []operand.Mem)) {
		first, keys := GP64(), loadField("Keys")
		LEAQ(of("Start"), first)
		for _, count := range []int{t.together(), 1} {
			repeat(keys, count, func() {
				var scores []operand.Mem
				for i := range count {
					scores = append(scores, at(first, i*stripBytes))
				}
				body(scores)
				advance(first, count*stripBytes)
			})
		}
	}
	repeat(field("Columns"), t.lanes, func() {
		greatest := t.all().load(of("Greatest"))
		inGroups(func(scores []operand.Mem) {
			most := t.all().load(scores[0])
			for _, score := range scores[1:] {
				VMAXPS(score, most, most)
			}
			VMAXPS(most, greatest, greatest)
		})
		decay := t.all().load(of("Greatest"))
		VSUBPS(greatest, decay, decay)
		t.falling(decay)
		VMOVUPS(greatest, of("Greatest"))
		VMOVUPS(decay, of("Decay"))

		sum := t.zero()
		inGroups(func(scores []operand.Mem) {
			var powers []vector
			for i, score := range scores {
				powers = append(powers, t.all().load(score))
				VSUBPS(greatest, powers[i], powers[i])
			}
			t.falling(powers...)
			for i, power := range powers {
				VMOVUPS(power, scores[i])
				VADDPS(power, sum, sum)
			}
		})
		VFMADD231PS(of("Sums"), decay, sum)
		VMOVUPS(sum, of("Sums"))
		advance(column, t.bytes())
	})
	finish()
}

// normalize takes the mean away before it squares, so a large mean costs no accuracy.
func (t target) normalize() {
	t.takes("normalize", "Row")
	input, elements := loadField("In"), t.span("Count")
	mean := t.zero()
	ifSet32("MeanShare", func() {
		elements.each(func(l lanes, in position) { VADDPS(l.operand(in(input)), mean, mean) })
		t.fold(VADDPS, mean)
		VMULPS(t.broadcast(field("MeanShare")), mean, mean)
	})
	centred := func(l lanes, in position) vector {
		x := l.load(in(input))
		VSUBPS(mean, x, x)
		l.clearOthers(x)
		return x
	}

	spread := t.zero()
	elements.each(func(l lanes, in position) {
		x := centred(l, in)
		VFMADD231PS(x, x, spread)
	})
	t.fold(VADDPS, spread)
	VFMADD213PS(t.broadcast(field("Epsilon")), t.broadcast(field("Share")), spread)
	VSQRTPS(spread, spread)
	factor := t.float(1)
	VDIVPS(spread, factor, factor)

	scale, bias, out := loadField("Scale"), loadField("Bias"), loadField("Out")
	elements.each(func(l lanes, in position) {
		x := centred(l, in)
		VMULPS(factor, x, x)
		VFMADD213PS(l.operand(in(bias)), l.load(in(scale)), x)
		l.store(x, in(out))
	})
	finish()
}

func ifSet32(name string, body func()) {
	CMPL(field(name), operand.U32(0))
	unless(JE, body)
}

// measure passes over NaN.
func (t target) measure() {
	t.takes("measure", "Values")
	input, out := loadField("In"), loadField("Out")
	least, greatest := t.zero(), t.zero()
	repeat(loadField("Count"), t.lanes, func() {
		x := t.all().load(at(input, 0))
		VMINPS(least, x, least)
		VMAXPS(greatest, x, greatest)
		advance(input, t.bytes())
	})
	t.fold(VMINPS, least)
	t.fold(VMAXPS, greatest)
	VMOVSS(least.AsX(), at(out, 0))
	VMOVSS(greatest.AsX(), at(out, 4))
	finish()
}

// quantize rounds halves to even, and turns NaN into 0.
func (t target) quantize() {
	t.takes("quantize", "Values")
	input, out := loadField("In"), loadField("Out")
	scale, zero := t.broadcast(field("Scale")), t.broadcast(field("Zero"))
	low, high := t.zero(), t.float(255)
	repeat(loadField("Count"), t.lanes, func() {
		x := t.all().load(at(input, 0))
		VDIVPS(scale, x, x)
		t.round(toNearest, x, x)
		VADDPS(zero, x, x)
		VMAXPS(low, x, x)
		VMINPS(high, x, x)
		VCVTPS2DQ(x, x)
		if t.avx512() {
			VPMOVDB(x, at(out, 0))
		} else {
			upper := XMM()
			VEXTRACTI128(operand.U8(1), x, upper)
			VPACKUSDW(upper, x.AsX(), upper)
			VPACKUSWB(upper, upper, upper)
			VMOVQ(upper, at(out, 0))
		}
		advance(input, t.bytes())
		advance(out, t.lanes)
	})
	finish()
}
