package jit

import bc "github.com/ireerun/ireerun/internal/bytecode"

// The predicates of VCMPSS, and the modes of VROUNDSS that raise no exception.
const (
	equalOrdered, equalUnordered         = 0x00, 0x08
	lessOrdered, lessUnordered           = 0x11, 0x19
	lessEqualOrdered, lessEqualUnordered = 0x12, 0x1A
	notEqualUnordered, unordered         = 0x04, 0x03
	roundToEven, roundDown, roundUp      = 0x08, 0x09, 0x0A
)

// float compiles in and reports true, if it works on XMM registers.
func (c *compiler) float(in *bc.Instruction) bool {
	switch in.Op {
	case bc.AddF32, bc.AddF64:
		c.floatBinary(in, vadd, 0, 1)
	case bc.SubF32, bc.SubF64:
		c.floatBinary(in, vsub, 0, 1)
	case bc.MulF32, bc.MulF64, bc.FMAF32, bc.FMAF64:
		c.floatBinary(in, vmul, 0, 1)
	case bc.DivF32, bc.DivF64:
		c.floatBinary(in, vdiv, 0, 1)
	case bc.MinF32, bc.MinF64: // With a NaN the CPU gives its second operand, and the VM its first.
		c.floatBinary(in, vmin, 1, 0)
	case bc.MaxF32, bc.MaxF64:
		c.floatBinary(in, vmax, 1, 0)
	case bc.CmpEQF32O, bc.CmpEQF64O:
		c.floatCompare(in, equalOrdered, in.Arg[1])
	case bc.CmpEQF32U, bc.CmpEQF64U:
		c.floatCompare(in, equalUnordered, in.Arg[1])
	case bc.CmpNEF32O, bc.CmpNEF64O, bc.CmpNEF32U, bc.CmpNEF64U:
		c.floatCompare(in, notEqualUnordered, in.Arg[1])
	case bc.CmpLTF32O, bc.CmpLTF64O:
		c.floatCompare(in, lessOrdered, in.Arg[1])
	case bc.CmpLTF32U, bc.CmpLTF64U:
		c.floatCompare(in, lessUnordered, in.Arg[1])
	case bc.CmpLTEF32O, bc.CmpLTEF64O:
		c.floatCompare(in, lessEqualOrdered, in.Arg[1])
	case bc.CmpLTEF32U, bc.CmpLTEF64U:
		c.floatCompare(in, lessEqualUnordered, in.Arg[1])
	case bc.CmpNaNF32, bc.CmpNaNF64:
		c.floatCompare(in, unordered, in.Arg[0])
	case bc.CastSI32F32, bc.CastSI32F64, bc.CastSI64F32, bc.CastSI64F64, bc.CastUI32F32, bc.CastUI32F64:
		c.fromInteger(in)
	case bc.AbsF32, bc.AbsF64, bc.NegF32, bc.NegF64, bc.SqrtF32, bc.SqrtF64, bc.CeilF32, bc.CeilF64, bc.FloorF32,
		bc.FloorF64, bc.RoundF32Even, bc.RoundF64Even, bc.TruncF64F32, bc.ExtF32F64, bc.RsqrtF32, bc.ExpF32:
		from, double := widths(in.Op)
		a := c.readFloat(in.Arg[0], from)
		r := c.fresh(c.floats)
		c.floatUnary(in.Op, r, a, from)
		c.writeFloat(in.Dst, double, r)
	default:
		return false
	}
	return true
}

func (c *compiler) floatBinary(in *bc.Instruction, op vexOpcode, left, right int) {
	double, _ := widths(in.Op)
	a := c.readFloat(in.Arg[left], double)
	b := c.readFloat(in.Arg[right], double)
	r := c.fresh(c.floats)
	c.vex(scalar(op, double), false, r, a, direct(b))
	if in.Op == bc.FMAF32 || in.Op == bc.FMAF64 { // Not fused, as in the interpreter.
		c.vex(scalar(vadd, double), false, r, r, direct(c.readFloat(in.Arg[2], double)))
	}
	c.writeFloat(in.Dst, double, r)
}

func (c *compiler) floatCompare(in *bc.Instruction, predicate byte, right uint16) {
	double, _ := widths(in.Op)
	a := c.readFloat(in.Arg[0], double)
	b := c.readFloat(right, double)
	r := c.fresh(c.integers)
	c.vex(scalar(vcmp, double), false, xmm0, a, direct(b))
	c.bytes(predicate)
	c.vex(vmovFromXMM, false, xmm0, 0, direct(r))
	c.op(unary, false, unaryNegate, direct(r)) // From a mask to 1.
	c.write(in.Dst, false, r)
}

func (c *compiler) fromInteger(in *bc.Instruction) {
	wide, double := widths(in.Op)
	a := c.read(in.Arg[0], wide)
	r := c.fresh(c.floats)
	// A narrow value's register has zeros above it, so it is its unsigned value as an i64.
	unsigned := in.Op == bc.CastUI32F32 || in.Op == bc.CastUI32F64
	c.vex(vxorps, false, r, r, direct(r))
	c.vex(scalar(vfromInt, double), wide || unsigned, r, r, direct(a))
	c.writeFloat(in.Dst, double, r)
}

func (c *compiler) floatUnary(op bc.Op, r, a register, double bool) {
	sign := uint64(1) << (31 + 32*bit(double))
	switch op {
	case bc.AbsF32, bc.AbsF64:
		c.mask(vandps, r, a, sign-1)
	case bc.NegF32, bc.NegF64:
		c.mask(vxorps, r, a, sign)
	case bc.SqrtF32, bc.SqrtF64:
		c.vex(scalar(vsqrt, double), false, r, a, direct(a))
	case bc.CeilF32, bc.CeilF64:
		c.round(r, a, double, roundUp)
	case bc.FloorF32, bc.FloorF64:
		c.round(r, a, double, roundDown)
	case bc.RoundF32Even, bc.RoundF64Even:
		c.round(r, a, double, roundToEven)
	case bc.TruncF64F32, bc.ExtF32F64:
		c.vex(scalar(vconvert, double), false, r, a, direct(a))
	case bc.ExpF32:
		c.vex(vbroadcastss, false, xmm0, 0, direct(a)) // What the other lanes hold could be slow to compute with.
		c.exp(r, xmm0, 0)
	case bc.RsqrtF32: // Computed as an f64 and rounded once, as in the interpreter.
		c.vex(scalar(vconvert, false), false, xmm0, a, direct(a))
		c.vex(scalar(vsqrt, true), false, xmm0, xmm0, direct(xmm0))
		c.vex(scalar(vconvert, false), false, r, a, pooled(poolOne))
		c.vex(scalar(vdiv, true), false, r, r, direct(xmm0))
		c.vex(scalar(vconvert, true), false, r, r, direct(r))
	}
}

func (c *compiler) mask(op vexOpcode, r, a register, mask uint64) {
	c.constant(rax, mask)
	c.vex(vmovToXMM, true, xmm0, 0, direct(rax))
	c.vex(op, false, r, a, direct(xmm0))
}

func (c *compiler) round(r, a register, double bool, mode byte) {
	c.vex(vroundss+vexOpcode(bit(double)), false, r, a, direct(a))
	c.bytes(mode)
}
