package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// lanes is those of a vector that a load or a store touches. The others load as 0.
type lanes struct {
	target
	// mask is nil for all of them.
	mask reg.Register
}

func (t target) all() lanes { return lanes{target: t} }

var laneNumbers operand.Mem

// first returns the first count lanes.
func (t target) first(count reg.GPVirtual) lanes {
	if laneNumbers.Symbol.Name == "" {
		laneNumbers = GLOBL("laneNumbers", RODATA|NOPTR)
		for i := range 16 {
			DATA(4*i, operand.U32(i))
		}
	}
	limit := t.vector()
	VMOVD(count.As32(), limit.AsX())
	VPBROADCASTD(limit.AsX(), limit)
	var mask reg.Register = limit
	if t.avx512() {
		mask = K()
	}
	VPCMPGTD(laneNumbers, limit, mask)
	return lanes{target: t, mask: mask}
}

func (l lanes) load(from operand.Mem) vector {
	v := l.vector()
	switch {
	case l.mask == nil:
		VMOVUPS(from, v)
	case l.avx512():
		VMOVUPS_Z(from, l.mask, v)
	default:
		VMASKMOVPS(from, l.mask, v)
	}
	return v
}

// operand is load, for an instruction that can read a whole vector from memory itself.
func (l lanes) operand(from operand.Mem) operand.Op {
	if l.mask == nil {
		return from
	}
	return l.load(from)
}

func (l lanes) store(v vector, to operand.Mem) {
	switch {
	case l.mask == nil:
		VMOVUPS(v, to)
	case l.avx512():
		VMOVUPS(v, l.mask, to)
	default:
		VMASKMOVPS(v, l.mask, to)
	}
}

// clearOthers sets the other lanes of v to 0.
func (l lanes) clearOthers(v vector) {
	switch {
	case l.mask == nil:
	case l.avx512():
		VMOVAPS_Z(v, l.mask, v)
	default:
		VANDPS(l.mask, v, v)
	}
}

// span is a count of floats, as whole vectors and the lanes that are left.
type span struct {
	count operand.Mem
	rest  lanes
}

func (t target) span(name string) span {
	left := loadField(name)
	ANDQ(operand.I8(t.lanes-1), left)
	return span{count: field(name), rest: t.first(left)}
}

// position gives the current vector of a span, in the row that starts at base.
type position func(base reg.Register) operand.Mem

// each runs body for each vector.
func (s span) each(body func(l lanes, in position)) {
	s.inGroups(1, func(_ int, l lanes, in position) { body(l, in) })
}

// inGroups runs body for size neighbouring vectors at a time, and then for those that are left one by one.
func (s span) inGroups(size int, body func(count int, l lanes, in position)) {
	index, left := GP64(), load(s.count)
	XORQ(index, index)
	in := func(base reg.Register) operand.Mem { return operand.Mem{Base: base, Index: index, Scale: 4} }
	for _, count := range slices.Compact([]int{size, 1}) {
		repeat(left, count*s.rest.lanes, func() {
			body(count, s.rest.all(), in)
			advance(index, count*s.rest.lanes)
		})
	}
	compare(left, 0)
	unless(JE, func() { body(1, s.rest, in) })
}

func (t target) zero() vector {
	v := t.vector()
	VXORPS(v, v, v)
	return v
}

// clamp bounds each vector by the fields Low and High. VMAXPS and VMINPS give their first operand if either is NaN.
func (t target) clamp(vectors ...vector) {
	low := t.broadcast(field("Low"))
	for _, v := range vectors {
		VMAXPS(v, low, v)
	}
	high := t.broadcast(field("High"))
	for _, v := range vectors {
		VMINPS(v, high, v)
	}
}

// fold combines the lanes of v, and leaves the result in all of them.
func (t target) fold(combine func(...operand.Op), v vector) {
	const swapPairs, swapNeighbours = operand.U8(0b01001110), operand.U8(0b10110001)
	other := t.vector()
	if t.avx512() {
		for _, order := range []operand.U8{swapPairs, swapNeighbours} {
			VSHUFF32X4(order, v, v, other)
			combine(other, v, v)
		}
	} else {
		VPERM2F128(operand.U8(1), v, v, other)
		combine(other, v, v)
	}
	for _, order := range []operand.U8{swapPairs, swapNeighbours} {
		VPERMILPS(order, v, other)
		combine(other, v, v)
	}
}
