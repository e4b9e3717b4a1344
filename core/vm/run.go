package vm

import (
	"encoding/binary"

	bc "github.com/ireerun/ireerun/internal/bytecode"
)

// run interprets the top frame, f, until it returns, and gives the registers that hold its results.
//
// Its switch has what ordinary host code is made of. Arithmetic is in compute, and everything rarer in step.
func (t *Thread) run(f *frame) ([]bc.Operand, error) {
	code := f.code
	s := f.slots
	program := f.instance.module.programs[code.Index]
	traced := t.Trace != nil
	for pc := 0; ; {
		// Let machine code or compute run as far as it can. The instruction at which it stops is performed below.
		var err error
		f.pc = pc
		switch {
		case traced:
			t.trace(f)
		case !mayCompute(code.Code[pc].Op):
		case code.Native != nil && code.Native.Entries[pc] != 0:
			err = t.runNative(f, code.Native)
		default:
			err = t.runWords(f, program)
		}
		if err != nil {
			return nil, err
		}
		in := &code.Code[f.pc]
		pc = f.pc + 1
		switch in.Op {
		case bc.ConstRefZero:
			replace(&f.refs[in.Dst], nil)
		case bc.ConstRefRodata:
			replace(&f.refs[in.Dst], f.instance.module.rodata[in.X])
		case bc.GlobalLoadI32, bc.GlobalLoadF32:
			*s.u32(in.Dst) = binary.LittleEndian.Uint32(f.instance.globals[in.X:])
		case bc.GlobalLoadI64, bc.GlobalLoadF64:
			*s.u64(in.Dst) = binary.LittleEndian.Uint64(f.instance.globals[in.X:])
		case bc.GlobalLoadRef:
			replace(&f.refs[in.Dst], retained(f.instance.globalRefs[in.X]))
		case bc.CmpNZRef:
			*s.u32(in.Dst) = truth(f.refs[in.Arg[0]] != nil)
		case bc.DiscardRefs:
			for _, operand := range code.Lists[in.X] {
				if operand.Class == bc.Ref {
					replace(&f.refs[operand.Index], nil)
				}
			}
			t.fuel -= len(code.Lists[in.X])
		case bc.ListGetRef:
			err = f.listGetRef(in)
		case bc.BufferAlloc:
			err = t.bufferOp(f, in)
		case bc.DivI32S, bc.DivI32U, bc.RemI32S, bc.RemI32U, bc.DivI64S, bc.DivI64U, bc.RemI64S, bc.RemI64U:
			err = s.divide(in)
		case bc.BufferLoadI32, bc.BufferLoadF32:
			b, ok := f.refs[in.Arg[0]].(*Buffer)
			if index := *s.u64(in.Arg[1]); ok && index < uint64(len(b.data))/4 {
				*s.u32(in.Dst) = binary.LittleEndian.Uint32(b.data[4*index:])
			} else {
				err = f.load(in)
			}
		case bc.Branch, bc.CondBranch, bc.BranchTable, bc.Yield, bc.Break, bc.CondBreak:
			pc, err = t.branch(f, in)
		case bc.Call, bc.CallVariadic, bc.CallYieldable, bc.CallVariadicYieldable: // Natives block instead of yielding.
			site := &code.Calls[in.X]
			pc = int(site.Next)
			err = t.callSite(f, site)
		case bc.Return:
			return code.Lists[in.X], nil
		default:
			err = t.step(f, in)
		}
		if err != nil {
			return nil, err
		}
	}
}

// mayCompute is false for the commonest operations that would stop compute, or machine code, at once.
func mayCompute(op bc.Op) bool {
	return op != bc.Call && op != bc.DiscardRefs && op != bc.CallVariadic && op != bc.ConstRefRodata &&
		op != bc.GlobalLoadRef && op != bc.ListGetRef && op != bc.Return
}

// branch takes an edge and returns its target. There is no scheduler or debugger, so a yield or a break is only a jump.
func (t *Thread) branch(f *frame, in *bc.Instruction) (int, error) {
	edge := &f.code.Edges[in.X]
	switch {
	case in.Op == bc.CondBranch && *f.slots.u32(in.Arg[0]) == 0:
		edge = &f.code.Edges[in.Y]
	case in.Op == bc.BranchTable && *f.slots.u32(in.Arg[0]) < in.Y:
		edge = &f.code.Edges[in.X+1+*f.slots.u32(in.Arg[0])]
	}
	if err := t.spend(max(f.pc+1-int(edge.Target), 0) + len(edge.Moves)); err != nil {
		return 0, err
	}
	for _, move := range edge.Moves {
		if from := move.From; from.Class == bc.Ref {
			replace(&f.refs[move.To], take(&f.refs[from.Index], from.Move))
		} else {
			f.set(bc.Operand{Index: move.To, Class: from.Class}, f.get(from))
		}
	}
	return int(edge.Target), nil
}
