package tensor

import (
	"math"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

// The kinds of activation, as a dispatch numbers them.
const (
	clampKind = iota
	leakyReluKind
	geluKind
	tanhGeluKind
	swishKind
	hardSwishKind
)

var infinity = float32(math.Inf(1))

// activation is bounds, which the loops apply as they store, or else a pass over what they have stored.
type activation struct {
	low, high float32
	pass      func(simd.Block)
	slope     float32
}

func readActivation(set *simd.Tensor, o *operands) activation {
	kind, first, second := o.word(), o.float(), o.float()
	a := activation{low: -infinity, high: infinity, slope: first}
	switch kind {
	case clampKind:
		a.low = first
		a.high = second
	case leakyReluKind:
		a.pass = set.LeakyRelu
	case geluKind:
		a.pass = set.Gelu
	case tanhGeluKind:
		a.pass = set.TanhGelu
	case swishKind:
		a.pass = set.Swish
	case hardSwishKind:
		a.pass = set.HardSwish
	default:
		o.require(false, "there is no activation number %d", kind)
	}
	return a
}

func (a *activation) finish(start uintptr, rows, columns, stride int) {
	if a.pass != nil {
		a.pass(simd.Block{Start: start, Rows: rows, Columns: columns, Stride: stride, Slope: a.slope})
	}
}

// epilogue is the last constants and bindings of each kernel that multiplies by packed weights.
// The result is the activation of the product plus the bias plus the addend.
type epilogue struct {
	activation
	// bias is padded for each group, and addend may be nil.
	bias, addend, out []float32
}

func readEpilogue(set *simd.Tensor, o *operands, rows, groups, columns int) epilogue {
	hasAddend := o.flag()
	e := epilogue{activation: readActivation(set, o)}
	e.bias = take[float32](o, "bias", groups, roundUp(columns, vectorFloats))
	if hasAddend {
		e.addend = take[float32](o, "addend", rows, groups, columns)
	}
	e.out = take[float32](o, "result", rows, groups, columns)
	return e
}
