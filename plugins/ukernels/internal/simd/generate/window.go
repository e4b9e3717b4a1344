package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const unordered operand.U8 = 0x03

// filter is what a window does with one vector of channels.
type filter struct {
	start func(l lanes, in position) vector
	// tap returns the function that takes one pixel's input into its sum.
	tap func(l lanes, in position, weightOffset operand.Mem) func(input operand.Mem, sum vector)
}

func (t target) windows() {
	t.window("depthwise", filter{
		start: func(l lanes, in position) vector { return l.load(in(loadField("Bias"))) },
		tap: func(l lanes, in position, weightOffset operand.Mem) func(operand.Mem, vector) {
			address := load(weightOffset)
			ADDQ(field("Weights"), address)
			weights := l.load(in(address))
			return func(input operand.Mem, sum vector) { VFMADD231PS(l.operand(input), weights, sum) }
		},
	})
	t.window("maxPool", filter{
		start: func(lanes, position) vector { return t.float(math.Inf(-1)) },
		tap: func(l lanes, _ position, _ operand.Mem) func(operand.Mem, vector) {
			return func(input operand.Mem, greatest vector) {
				x := l.load(input)
				VMAXPS(greatest, x, greatest)
				t.replaceWhere(greatest, x, unordered, x, x)
			}
		},
	})
}

func (t target) window(name string, f filter) {
	t.takes(name, "Window")
	channels := t.span("Channels")
	for _, pixels := range []int{6, 4, 2, 1} {
		repeat(field("Pixels"), pixels, func() {
			channels.each(func(l lanes, in position) { t.filterPixels(f, pixels, l, in) })
			addField("In", "InStride", pixels)
			addField("Out", "Channels", 4*pixels)
		})
	}
	finish()
}

func (t target) filterPixels(f filter, pixels int, l lanes, in position) {
	sums := []vector{f.start(l, in)}
	for range pixels - 1 {
		sum := t.vector()
		VMOVAPS(sums[0], sum)
		sums = append(sums, sum)
	}
	first, stride, tap := GP64(), loadField("InStride"), loadField("Taps")
	LEAQ(in(loadField("In")), first)
	repeat(loadField("TapCount"), 1, func() {
		take := f.tap(l, in, at(tap, 8))
		input := load(at(tap, 0))
		ADDQ(first, input)
		for i, sum := range sums {
			take(strided(input, stride, i), sum)
		}
		advance(tap, 16)
	})
	t.clamp(sums...)
	out, outStride := GP64(), loadField("Channels")
	LEAQ(in(loadField("Out")), out)
	SHLQ(operand.U8(2), outStride)
	for i, sum := range sums {
		l.store(sum, strided(out, outStride, i))
	}
}

// strided returns the address of element i, when called for each in turn. It moves base on after every third.
func strided(base, stride reg.Register, i int) operand.Mem {
	if i > 0 && i%3 == 0 {
		LEAQ(operand.Mem{Base: base, Index: stride, Scale: 2}, base)
		ADDQ(stride, base)
	}
	if i%3 == 0 {
		return at(base, 0)
	}
	return operand.Mem{Base: base, Index: stride, Scale: uint8(i % 3)}
}

func (t target) blend() {
	t.takes("blend", "Corners")
	upper, lower, out := loadField("Upper"), loadField("Lower"), loadField("Out")
	upperRight, lowerRight := loadField("Right"), loadField("Right")
	ADDQ(upper, upperRight)
	ADDQ(lower, lowerRight)
	mixer := func(name string) func(first, second vector) vector {
		share, rest := t.broadcast(field(name)), t.float(1)
		VSUBPS(share, rest, rest)
		return func(first, second vector) vector {
			VMULPS(rest, first, first)
			VFMADD231PS(share, second, first)
			return first
		}
	}
	across, down := mixer("Across"), mixer("Down")
	t.span("Channels").each(func(l lanes, in position) {
		top := across(l.load(in(upper)), l.load(in(upperRight)))
		bottom := across(l.load(in(lower)), l.load(in(lowerRight)))
		l.store(down(top, bottom), in(out))
	})
	finish()
}
