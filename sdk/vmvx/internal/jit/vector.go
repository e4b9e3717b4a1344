package jit

import (
	"slices"

	bc "github.com/ireerun/ireerun/internal/bytecode"
)

const (
	lanes       = 8
	vectorBytes = 4 * lanes
	// YMM3 to YMM14 hold a loop's values, and R11 to R13 the addresses of its loads.
	mostVectors, mostLoads = 12, 3
	longestVectorLoop      = 64
)

// variation is how a value changes from one round of a loop to the next.
type variation uint8

const (
	unknown     variation = iota
	uniform               // Not at all.
	consecutive           // An index that rises by 1.
	varying               // An f32, which gets a vector.
)

// vectorLoop is an elementwise loop on f32, in the shape that the compiler gives it:
//
//	for ; i < n; i += step { compute indexes, load and compute f32s; store one f32 }
//
// Its vector form comes before its ordinary code, and does eight rounds at a time for as long as it can. It falls through
// to that code, with nothing changed, if any check fails. So the last rounds and all faults happen there.
type vectorLoop struct {
	*compiler
	header, end int // The comparison, and the branch back to it.
	written     []bc.Operand
	values      []value // What this round has computed so far.
	vectors     register
	loads       register
	giveUps     []jump
}

type value struct {
	holds     bc.Operand
	variation variation
	vector    register
}

// vectorize writes the vector form of the loop that starts at c.pc, if there is one.
func (c *compiler) vectorize() {
	// The attempt has a compiler of its own, so that all it leaves behind if it fails is code to cut off.
	attempt := *c
	attempt.integers = newCache(false, rbx, r8, r9, r10)
	attempt.floats = nil
	v := vectorLoop{compiler: &attempt, header: c.pc}
	roomForAccesses := len(c.accesses)+mostLoads < mostAccesses
	if !roomForAccesses || !v.recognize() {
		return
	}
	start := len(c.code)
	if written := v.write(); written {
		c.accesses = attempt.accesses
	} else {
		c.code = c.code[:start]
	}
}

// recognize reports whether the code at v.header has the shape of a vectorLoop. It sets end, written and values.
func (v *vectorLoop) recognize() bool {
	if !v.startsWithTest() {
		return false
	}
	code := v.f.Code
	body := v.header + 2
	v.end = body + slices.IndexFunc(code[body:], func(in bc.Instruction) bool { return in.Op.EndsBlock() })
	if v.end-v.header > longestVectorLoop || !v.endsWithStoreAndStep() {
		return false
	}
	for pc := v.header; pc < v.end-1; pc++ {
		v.written = append(v.written, v.f.Writes(&code[pc])...)
	}
	if slices.ContainsFunc(v.written, v.live[v.header].meets) { // Only i may carry over to the next round.
		return false
	}
	i, limit, step := v.controls()
	v.written = append(v.written, operand(i, true))
	v.values = []value{{holds: operand(i, true), variation: consecutive}}
	return v.index(limit) == uniform && v.index(step) == uniform
}

// controls returns the slots of the loop's counter, its limit and its step.
func (v *vectorLoop) controls() (i, limit, step uint16) {
	comparison := &v.f.Code[v.header]
	addition := &v.f.Code[v.end-1]
	return comparison.Arg[0], comparison.Arg[1], addition.Arg[1]
}

// startsWithTest reports whether the header is i < n, and a branch on that into the code that follows.
func (v *vectorLoop) startsWithTest() bool {
	comparison := &v.f.Code[v.header]
	if comparison.Op != bc.CmpLTI64S {
		return false
	}
	branch := &v.f.Code[v.header+1]
	return branch.Op == bc.CondBranch && branch.Arg[0] == comparison.Dst && v.leadsTo(branch, v.header+2)
}

// endsWithStoreAndStep reports whether the body ends with a store of an f32, i += step, and a branch to the header.
func (v *vectorLoop) endsWithStoreAndStep() bool {
	i, _, _ := v.controls()
	stores := v.f.Code[v.end-2].Op == bc.BufferStoreF32
	addition := &v.f.Code[v.end-1]
	steps := addition.Op == bc.AddI64 && addition.Dst == i && addition.Arg[0] == i
	branch := &v.f.Code[v.end]
	repeats := branch.Op == bc.Branch && v.leadsTo(branch, v.header)
	return stores && steps && repeats
}

// leadsTo reports whether a branch's first edge goes to target, with no moves.
func (v *vectorLoop) leadsTo(branch *bc.Instruction, target int) bool {
	edge := v.f.Edges[branch.X]
	return int(edge.Target) == target && len(edge.Moves) == 0
}

func (v *vectorLoop) find(o bc.Operand) value {
	for _, known := range slices.Backward(v.values) {
		if known.holds == o {
			return known
		}
		if overlap(known.holds, o) {
			return value{}
		}
	}
	if slices.ContainsFunc(v.written, func(w bc.Operand) bool { return overlap(w, o) }) {
		return value{}
	}
	return value{holds: o, variation: uniform}
}

func (v *vectorLoop) index(slot uint16) variation { return v.find(operand(slot, true)).variation }

func (v *vectorLoop) giveUpIf(when condition) { v.giveUps = append(v.giveUps, v.jump(when)) }

// giveUpUnlessRoom gives up unless a whole vector fits between index and the limit in RAX.
func (v *vectorLoop) giveUpUnlessRoom(index register, past condition) {
	v.op(sub, true, rax, direct(index))
	v.giveUpIf(past)
	v.immediate(compareField, direct(rax), lanes)
	v.giveUpIf(below)
}

func (v *vectorLoop) write() bool {
	code := v.f.Code
	top := len(v.code)
	i, limit, step := v.controls()
	v.immediate(compareField, slot(step), 1)
	v.giveUpIf(notEqual)
	v.op(mov, true, rax, slot(limit))
	v.giveUpUnlessRoom(v.read(i, true), less)
	for v.pc = v.header + 2; v.pc < v.end-2; v.pc++ {
		in := &code[v.pc]
		compiled := v.computeIndex(in) || v.computeVector(in)
		if !compiled {
			return false
		}
	}
	if !v.store(&code[v.pc]) {
		return false
	}
	v.immediate(addField, slot(i), lanes)
	v.immediate(subtractField, direct(stepsRegister), uint32(v.end-v.header))
	v.aim(v.jump(greater), top)
	v.land(v.giveUps...)
	v.bytes(0xC5, 0xF8, 0x77) // VZEROUPPER
	return true
}

// computeIndex computes the first lane's index with the ordinary code.
func (v *vectorLoop) computeIndex(in *bc.Instruction) bool {
	a, b := v.index(in.Arg[0]), v.index(in.Arg[1])
	result := unknown
	switch {
	case (in.Op == bc.AddI64 || in.Op == bc.SubI64) && b == uniform:
		result = a
	case in.Op == bc.AddI64 && a == uniform:
		result = b
	case in.Op == bc.MulI64 && a == uniform && b == uniform:
		result = uniform
	case in.Op == bc.FMAI64 && a == uniform && b == uniform:
		result = v.index(in.Arg[2])
	}
	if result == unknown {
		return false
	}
	v.values = append(v.values, value{holds: operand(in.Dst, true), variation: result})
	return v.integer(in)
}

// operands returns the vectors of an instruction's f32 operands from one on. It spreads those that do not vary.
func (v *vectorLoop) operands(in *bc.Instruction, first int) (vectors []register, ok bool) {
	for i, o := range v.f.Reads(in)[first:] {
		known := v.find(o)
		if o.Class != bc.Narrow || known.variation == unknown {
			return nil, false
		}
		if known.variation == uniform {
			known.vector = xmm0 + register(i)
			v.vex(vbroadcastss|long, false, known.vector, 0, slot(o.Index))
		}
		vectors = append(vectors, known.vector)
	}
	return vectors, true
}

func (v *vectorLoop) computeVector(in *bc.Instruction) bool {
	r := xmm3 + v.vectors
	v.vectors++
	if v.vectors > mostVectors {
		return false
	}
	if in.Op == bc.BufferLoadF32 {
		if v.index(in.Arg[1]) != consecutive || v.loads == mostLoads {
			return false
		}
		elements := v.elements(in, false)
		v.op(lea, true, r11+v.loads, elements)
		v.vex(vload|long, false, r, 0, elements)
		v.loads++
	} else {
		args, ok := v.operands(in, 0)
		compiled := ok && v.arithmetic(in.Op, r, args)
		if !compiled {
			return false
		}
	}
	v.values = append(v.values, value{operand(in.Dst, false), varying, r})
	return true
}

func (v *vectorLoop) arithmetic(op bc.Op, r register, args []register) bool {
	var padded [3]register // No operation has more operands.
	copy(padded[:], args)
	x, y, z := padded[0], padded[1], padded[2]
	packed := func(op vexOpcode, left, right register) { v.vex(op|long, false, r, left, direct(right)) }
	switch op {
	case bc.AddF32:
		packed(vadd, x, y)
	case bc.SubF32:
		packed(vsub, x, y)
	case bc.MulF32:
		packed(vmul, x, y)
	case bc.DivF32:
		packed(vdiv, x, y)
	case bc.MinF32: // With a NaN the CPU gives its second operand, and the VM its first.
		packed(vmin, y, x)
	case bc.MaxF32:
		packed(vmax, y, x)
	case bc.FMAF32:
		packed(vmul, x, y)
		packed(vadd, r, z)
	case bc.SqrtF32:
		packed(vsqrt, 0, x)
	case bc.AbsF32:
		v.vex(vandps|long, false, r, x, pooled(poolMagnitude))
	case bc.NegF32:
		v.vex(vxorps|long, false, r, x, pooled(poolSign))
	case bc.ExpF32:
		v.exp(r, x, long)
	default:
		return false
	}
	return true
}

// elements checks an access to a whole vector, and returns its address. That uses RAX.
func (v *vectorLoop) elements(in *bc.Instruction, stores bool) place {
	data, count, shift := v.view(in, stores)
	index := v.read(in.Arg[1], true)
	v.op(mov, true, rax, count)
	v.giveUpUnlessRoom(index, below)
	v.op(mov, true, rax, data)
	return place{mode: atIndex, base: rax, index: index, shift: shift}
}

// store gives up if a lane would write what a later one has already read.
func (v *vectorLoop) store(in *bc.Instruction) bool {
	stored, ok := v.operands(in, 2)
	if !ok || v.index(in.Arg[1]) != consecutive {
		return false
	}
	v.op(lea, true, rcx, v.elements(in, true))
	for load := range v.loads {
		v.op(lea, true, rdx, memory(rcx, -1))
		v.op(sub, true, rdx, direct(r11+load))
		v.immediate(compareField, direct(rdx), vectorBytes)
		v.giveUpIf(below)
	}
	v.vex(vstore|long, false, stored[0], 0, memory(rcx, 0))
	return true
}
