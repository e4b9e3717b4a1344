package jit

import (
	"math/bits"
	"slices"
	"unsafe"

	bc "github.com/ireerun/ireerun/internal/bytecode"
)

// widths reports whether an operation's first operand and its last, which is the result if it has one, have 64 bits.
func widths(op bc.Op) (first, last bool) {
	layout := op.Layout()
	return bc.ClassOf(layout[0]) == bc.Wide, bc.ClassOf(layout[len(layout)-1]) == bc.Wide
}

// integer compiles in and reports true, if it works on general registers.
func (c *compiler) integer(in *bc.Instruction) bool {
	_, wide := widths(in.Op)
	switch in.Op {
	case bc.ConstI32, bc.ConstI32Zero, bc.ConstI64, bc.ConstI64Zero,
		bc.ConstF32, bc.ConstF32Zero, bc.ConstF64, bc.ConstF64Zero:
		r := c.fresh(c.integers)
		c.constant(r, in.Constant())
		c.write(in.Dst, wide, r)
	case bc.SelectI32, bc.SelectI64, bc.SelectF32, bc.SelectF64:
		condition := c.read(in.Arg[0], false)
		yes := c.read(in.Arg[1], wide)
		no := c.read(in.Arg[2], wide)
		c.op(test, false, condition, direct(condition))
		c.choose(in, notEqual, yes, no)
	case bc.AddI32, bc.AddI64:
		c.binary(in, add)
	case bc.SubI32, bc.SubI64:
		c.binary(in, sub)
	case bc.MulI32, bc.MulI64, bc.FMAI32, bc.FMAI64:
		c.binary(in, imul)
	case bc.AndI32, bc.AndI64:
		c.binary(in, and)
	case bc.OrI32, bc.OrI64:
		c.binary(in, or)
	case bc.XorI32, bc.XorI64:
		c.binary(in, xor)
	case bc.ShlI32, bc.ShlI64:
		c.shift(in, shlx)
	case bc.ShrI32S, bc.ShrI64S:
		c.shift(in, sarx)
	case bc.ShrI32U, bc.ShrI64U:
		c.shift(in, shrx)
	case bc.DivI32S, bc.DivI64S, bc.DivI32U, bc.DivI64U, bc.RemI32S, bc.RemI64S, bc.RemI32U, bc.RemI64U:
		c.divide(in)
	case bc.MinI32S, bc.MinI64S:
		c.extreme(in, less)
	case bc.MinI32U, bc.MinI64U:
		c.extreme(in, below)
	case bc.MaxI32S, bc.MaxI64S:
		c.extreme(in, greater)
	case bc.MaxI32U, bc.MaxI64U:
		c.extreme(in, above)
	case bc.CmpEQI32, bc.CmpEQI64:
		c.compare(in, equal)
	case bc.CmpNEI32, bc.CmpNEI64, bc.CmpNZI32, bc.CmpNZI64:
		c.compare(in, notEqual)
	case bc.CmpLTI32S, bc.CmpLTI64S:
		c.compare(in, less)
	case bc.CmpLTI32U, bc.CmpLTI64U:
		c.compare(in, below)
	default:
		return c.integerUnary(in)
	}
	return true
}

func (c *compiler) integerUnary(in *bc.Instruction) bool {
	op := mov
	switch in.Op {
	case bc.TruncI32I8, bc.ExtI8I32U:
		op = movzx8
	case bc.TruncI32I16, bc.ExtI16I32U:
		op = movzx16
	case bc.ExtI8I32S:
		op = movsx8
	case bc.ExtI16I32S:
		op = movsx16
	case bc.ExtI32I64S:
		op = movsxd
	case bc.TruncI64I32, bc.ExtI32I64U, bc.BitcastI32F32, bc.BitcastF32I32, bc.BitcastI64F64, bc.BitcastF64I64,
		bc.NotI32, bc.NotI64, bc.AbsI32, bc.AbsI64:
	default:
		return false
	}
	from, wide := widths(in.Op)
	a := c.read(in.Arg[0], from)
	r := c.fresh(c.integers)
	c.op(op, wide, r, direct(a))
	switch in.Op {
	case bc.NotI32, bc.NotI64:
		c.op(unary, wide, unaryNot, direct(r))
	case bc.AbsI32, bc.AbsI64:
		c.op(unary, wide, unaryNegate, direct(r))
		c.op(cmov|opcode(negative), wide, r, direct(a))
	}
	c.write(in.Dst, wide, r)
	return true
}

func (c *compiler) binary(in *bc.Instruction, op opcode) {
	wide, _ := widths(in.Op)
	a := c.read(in.Arg[0], wide)
	b := c.read(in.Arg[1], wide)
	r := c.fresh(c.integers)
	c.op(mov, wide, r, direct(a))
	c.op(op, wide, r, direct(b))
	if in.Op == bc.FMAI32 || in.Op == bc.FMAI64 {
		c.op(add, wide, r, direct(c.read(in.Arg[2], wide)))
	}
	c.write(in.Dst, wide, r)
}

// shift relies on the CPU to mask the count as the VM does.
func (c *compiler) shift(in *bc.Instruction, op vexOpcode) {
	wide, _ := widths(in.Op)
	a := c.read(in.Arg[0], wide)
	count := c.read(in.Arg[1], false)
	r := c.fresh(c.integers)
	c.vex(op, wide, r, count, direct(a))
	c.write(in.Dst, wide, r)
}

// choose stores yes if the flags meet the condition, and otherwise no.
func (c *compiler) choose(in *bc.Instruction, when condition, yes, no register) {
	_, wide := widths(in.Op)
	r := c.fresh(c.integers)
	c.op(mov, wide, r, direct(no))
	c.op(cmov|opcode(when), wide, r, direct(yes))
	c.write(in.Dst, wide, r)
}

func (c *compiler) extreme(in *bc.Instruction, when condition) {
	wide, _ := widths(in.Op)
	a := c.read(in.Arg[0], wide)
	b := c.read(in.Arg[1], wide)
	c.op(cmp, wide, a, direct(b))
	c.choose(in, when, a, b)
}

func (c *compiler) compare(in *bc.Instruction, when condition) {
	wide, _ := widths(in.Op)
	a := c.read(in.Arg[0], wide)
	op := test
	b := a
	if in.Op != bc.CmpNZI32 && in.Op != bc.CmpNZI64 {
		op = cmp
		b = c.read(in.Arg[1], wide)
	}
	r := c.fresh(c.integers)
	c.op(xor, false, r, direct(r))
	c.op(op, wide, a, direct(b))
	c.op(setcc|opcode(when), false, 0, direct(r))
	c.write(in.Dst, false, r)
}

// divide shifts or masks when it can. Kernels mostly divide an index by a tile size, which is a power of two that is
// known only when they run.
func (c *compiler) divide(in *bc.Instruction) {
	wide, _ := widths(in.Op)
	signed := slices.Contains([]bc.Op{bc.DivI32S, bc.DivI64S, bc.RemI32S, bc.RemI64S}, in.Op)
	remainder := slices.Contains([]bc.Op{bc.RemI32S, bc.RemI64S, bc.RemI32U, bc.RemI64U}, in.Op)
	a := c.read(in.Arg[0], wide)
	b := c.read(in.Arg[1], wide)
	r := c.fresh(c.integers)
	c.vex(blsr, wide, 1, rax, direct(b)) // Carry if b is zero; zero if b has at most one bit.
	c.leaveIf(below)
	general := []jump{c.jump(notEqual)}
	if signed {
		c.op(test, wide, a, direct(a))
		general = append(general, c.jump(negative))
	}
	if remainder {
		c.op(mov, wide, rax, direct(b))
		c.op(lea, wide, r, memory(rax, -1))
		c.op(and, wide, r, direct(a))
	} else {
		c.bytes(0xF3) // Without this prefix, TZCNT would be BSF.
		c.op(trailingZeros, wide, rax, direct(b))
		c.vex(shrx, wide, r, rax, direct(a))
	}
	done := len(c.code)
	c.later(func() {
		c.land(general...)
		c.divideInFull(a, b, wide, signed)
		result := rax
		if remainder {
			result = rdx
		}
		c.op(mov, wide, r, direct(result))
		c.aim(c.jump(always), done)
	})
	c.write(in.Dst, wide, r)
}

// divideInFull leaves the quotient in RAX and the remainder in RDX. The divisor is not zero.
func (c *compiler) divideInFull(a, b register, wide, signed bool) {
	if !signed {
		c.op(mov, wide, rax, direct(a))
		c.op(xor, false, rdx, direct(rdx))
		c.op(unary, wide, unaryDivide, direct(b))
		return
	}
	c.op(mov, wide, rax, direct(b))
	c.op(unary, wide, unaryNot, direct(rax))
	c.op(test, wide, rax, direct(rax))
	c.leaveIf(equal) // Dividing by -1 can overflow.
	c.op(mov, wide, rax, direct(a))
	c.bytes(0x40|bit(wide)<<3, 0x99) // CDQ or CQO.
	c.op(unary, wide, unaryIDivide, direct(b))
}

// access compiles in and reports true, if it loads from or stores to a buffer.
func (c *compiler) access(in *bc.Instruction) bool {
	layout := in.Op.Layout()
	loads := len(layout) == 4 && layout[:3] == "rI>"
	stores := len(layout) == 3 && layout[:2] == "rI"
	if (!loads && !stores) || len(c.accesses) == mostAccesses {
		return false
	}
	_, wide := widths(in.Op)
	element := c.element(in, stores)
	switch in.Op {
	case bc.BufferLoadF32, bc.BufferLoadF64:
		r := c.fresh(c.floats)
		c.vex(scalar(vload, wide), false, r, 0, element)
		c.writeFloat(in.Dst, wide, r)
	case bc.BufferStoreF32, bc.BufferStoreF64:
		c.vex(scalar(vstore, wide), false, c.readFloat(in.Arg[2], wide), 0, element)
	case bc.BufferStoreI8:
		c.op(store8, false, c.read(in.Arg[2], false), element)
	case bc.BufferStoreI16:
		value := c.read(in.Arg[2], false)
		c.bytes(0x66) // The prefix for 16 bits.
		c.op(store, false, value, element)
	case bc.BufferStoreI32, bc.BufferStoreI64:
		c.op(store, wide, c.read(in.Arg[2], wide), element)
	default:
		r := c.fresh(c.integers)
		c.op(loadOpcode(in.Op), wide, r, element)
		c.write(in.Dst, wide, r)
	}
	return true
}

func loadOpcode(op bc.Op) opcode {
	switch op {
	case bc.BufferLoadI8U:
		return movzx8
	case bc.BufferLoadI8S:
		return movsx8
	case bc.BufferLoadI16U:
		return movzx16
	case bc.BufferLoadI16S:
		return movsx16
	}
	return mov
}

// view returns where the fields are of the view that a load or a store needs, and the log of its element's size.
func (c *compiler) view(in *bc.Instruction, stores bool) (data, count place, shift uint8) {
	var view bc.View
	access := bc.Access{Register: in.Arg[0], Shift: uint8(bits.TrailingZeros64(in.Op.ElementSize())), Stores: stores}
	number := slices.Index(c.accesses, access)
	if number < 0 {
		number = len(c.accesses)
		c.accesses = append(c.accesses, access)
	}
	field := func(offset uintptr) place { return memory(viewsRegister, number*int(unsafe.Sizeof(view))+int(offset)) }
	return field(unsafe.Offsetof(view.Data)), field(unsafe.Offsetof(view.Count)), access.Shift
}

// element checks an access, and returns its address. That uses RAX.
func (c *compiler) element(in *bc.Instruction, stores bool) place {
	data, count, shift := c.view(in, stores)
	index := c.read(in.Arg[1], true)
	c.op(cmp, true, index, count)
	c.leaveIf(aboveOrEqual)
	c.op(mov, true, rax, data)
	return place{mode: atIndex, base: rax, index: index, shift: shift}
}
