package ukernels

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
	"github.com/ireerun/ireerun/sdk/vmvx"
)

const (
	unarySignature  = "0rIIIrIIIII_v"
	binarySignature = "0rIIIrIIIrIIIII_v"
)

// Each operand is four arguments: a buffer, an offset, a row stride and a column stride. The inputs come first, then
// the output, then the numbers of rows and columns.
const (
	operandArgs = 4
	aArg, bArg  = 0, operandArgs
)

// elementwise is an operation on the bits of 32-bit elements. A unary one ignores b.
type elementwise struct {
	name   string
	binary bool
	plain  func(a, b uint32) uint32
	// check, if not nil, refuses operands for which there is no result.
	check func(a, b []uint32) error
	// vector, if not nil, does the work of plain on multiples of lanes.
	vector simd.Elementwise
	lanes  int
}

func floats(f func(a, b float32) float32) func(a, b uint32) uint32 {
	return func(a, b uint32) uint32 { return math.Float32bits(f(math.Float32frombits(a), math.Float32frombits(b))) }
}

func function(f func(float64) float64) func(a, b uint32) uint32 {
	return func(a, _ uint32) uint32 { return math.Float32bits(float32(f(float64(math.Float32frombits(a))))) }
}

func elementwiseKernels(set *simd.Set) []vmvx.Kernel {
	const sign = 1 << 31
	operations := []elementwise{
		{name: "add.2d.f32", binary: true, plain: floats(func(a, b float32) float32 { return a + b })},
		{name: "sub.2d.f32", binary: true, plain: floats(func(a, b float32) float32 { return a - b })},
		{name: "mul.2d.f32", binary: true, plain: floats(func(a, b float32) float32 { return a * b })},
		{name: "div.2d.f32", binary: true, plain: floats(func(a, b float32) float32 { return a / b })},
		{name: "add.2d.i32", binary: true, plain: func(a, b uint32) uint32 { return a + b }},
		{name: "sub.2d.i32", binary: true, plain: func(a, b uint32) uint32 { return a - b }},
		{name: "mul.2d.i32", binary: true, plain: func(a, b uint32) uint32 { return a * b }},
		{name: "and.2d.i32", binary: true, plain: func(a, b uint32) uint32 { return a & b }},
		{name: "or.2d.i32", binary: true, plain: func(a, b uint32) uint32 { return a | b }},
		{name: "xor.2d.i32", binary: true, plain: func(a, b uint32) uint32 { return a ^ b }},
		{name: "shl.2d.i32", binary: true, plain: func(a, b uint32) uint32 { return a << (b & 31) }},
		{name: "shrs.2d.i32", binary: true, plain: func(a, b uint32) uint32 { return uint32(int32(a) >> (b & 31)) }},
		{name: "shru.2d.i32", binary: true, plain: func(a, b uint32) uint32 { return a >> (b & 31) }},
		{name: "divs.2d.i32", binary: true, check: checkSignedDivision,
			plain: func(a, b uint32) uint32 { return uint32(int32(a) / int32(b)) }},
		{name: "divu.2d.i32", binary: true, check: checkDivision, plain: func(a, b uint32) uint32 { return a / b }},
		{name: "abs.2d.f32", plain: func(a, _ uint32) uint32 { return a &^ sign }},
		{name: "neg.2d.f32", plain: func(a, _ uint32) uint32 { return a ^ sign }},
		{name: "ceil.2d.f32", plain: function(math.Ceil)},
		{name: "floor.2d.f32", plain: function(math.Floor)},
		{name: "exp.2d.f32", plain: function(math.Exp)},
		{name: "log.2d.f32", plain: function(math.Log)},
		{name: "rsqrt.2d.f32", plain: floats(func(a, _ float32) float32 { return 1 / float32(math.Sqrt(float64(a))) })},
		{name: "ctlz.2d.i32", plain: func(a, _ uint32) uint32 { return uint32(bits.LeadingZeros32(a)) }},
	}
	var all []vmvx.Kernel
	for i := range operations {
		op := &operations[i]
		signature := unarySignature
		op.vector = set.Elementwise[op.name]
		op.lanes = set.Lanes
		if op.binary {
			signature = binarySignature
		}
		all = append(all, vmvx.Kernel{Name: "vmvx." + op.name, Signature: signature, Func: op.run})
	}
	return all
}

func checkDivision(_, b []uint32) error {
	if slices.Contains(b, 0) {
		return hal.Errorf(hal.InvalidArgument, "integer division by zero")
	}
	return nil
}

func checkSignedDivision(a, b []uint32) error {
	for i := range a {
		if int32(a[i]) == math.MinInt32 && int32(b[i]) == -1 {
			return hal.Errorf(hal.OutOfRange, "integer overflow: %d divided by -1", math.MinInt32)
		}
	}
	return checkDivision(a, b)
}

// staging holds dense copies of strided runs, and of those too short for a vector. So every element goes through the
// same code, and a result does not depend on the layout.
type staging [3][stagingLength]uint32

const stagingLength = 1024

var stagings = sync.Pool{New: func() any { return new(staging) }}

func (op *elementwise) run(call *vmvx.Call) error {
	r := reader{Call: call}
	outArg := operandArgs
	if op.binary {
		outArg = 2 * operandArgs
	}
	rows, columns := r.Int(outArg+operandArgs), r.Int(outArg+operandArgs+1)
	wholeVectors := op.vector != nil && columns&int64(op.lanes-1) == 0
	if rows == 1 && wholeVectors && columns <= longestMove {
		lastInputArg := outArg - operandArgs
		if r.columnStride(aArg) == 1 && r.columnStride(lastInputArg) == 1 && r.columnStride(outArg) == 1 {
			return op.runDense(call, outArg, columns)
		}
	}
	a := open(&r, vmvx.Input[uint32], aArg, r.view(aArg, rows, columns))
	b := a
	if op.binary {
		b = open(&r, vmvx.Input[uint32], bArg, r.view(bArg, rows, columns))
	}
	out := open(&r, vmvx.Output[uint32], outArg, r.view(outArg, rows, columns))
	if r.err != nil {
		return r.err
	}
	stage := stagings.Get().(*staging)
	defer stagings.Put(stage)
	return pieces(call, out.rows, out.columns, stagingLength, func(row, column, count int) error {
		padded := count
		if op.vector != nil {
			padded = (count + op.lanes - 1) &^ (op.lanes - 1)
		}
		x := dense(a.from(row, column), a.columnStride, count, stage[0][:padded])
		y := x
		if op.binary {
			y = dense(b.from(row, column), b.columnStride, count, stage[1][:padded])
		}
		if out.columnStride == 1 && padded == count {
			return op.apply(out.from(row, column)[:count], x, y)
		}
		err := op.apply(stage[2][:padded], x, y)
		if err == nil {
			move(out.from(row, column), out.columnStride, stage[2][:], 1, count)
		}
		return err
	})
}

// runDense is a short cut for one dense row of whole vectors. The compiler mostly asks for 64 elements at a time.
func (op *elementwise) runDense(call *vmvx.Call, outArg int, count int64) error {
	row := func(arg int) vmvx.Layout {
		return vmvx.Layout{Offset: call.Int(arg + 1), Rows: 1, Columns: count, ColumnStride: 1}
	}
	a, err := vmvx.Input[uint32](call, aArg, row(aArg))
	b := a
	if err == nil && op.binary {
		b, err = vmvx.Input[uint32](call, bArg, row(bArg))
	}
	if err != nil {
		return err
	}
	out, err := vmvx.Output[uint32](call, outArg, row(outArg))
	if len(out) > 0 {
		op.vector(&out[0], &a[0], &b[0], len(out))
	}
	return err
}

// dense returns a run as a slice of the stage's length: the run itself if it can, and otherwise a copy in the stage.
func dense(run []uint32, stride, count int, stage []uint32) []uint32 {
	if stride == 1 && count == len(stage) {
		return run[:count]
	}
	move(stage, 1, run, stride, count)
	return stage
}

func (op *elementwise) apply(out, a, b []uint32) error {
	if op.check != nil {
		if err := op.check(a, b); err != nil {
			return err
		}
	}
	if op.vector != nil {
		op.vector(&out[0], &a[0], &b[0], len(out))
		return nil
	}
	for i := range out {
		out[i] = op.plain(a[i], b[i])
	}
	return nil
}
