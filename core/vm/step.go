package vm

import (
	"encoding/binary"
	"strings"
	"sync"

	bc "github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// step performs an instruction that does not branch.
func (t *Thread) step(f *frame, in *bc.Instruction) error {
	switch families()[in.Op] {
	case bufferFamily:
		return t.bufferOp(f, in)
	case listFamily:
		return t.listOp(f, in)
	case globalFamily:
		return t.globalOp(f, in)
	}
	s := f.slots
	performed := s.integerOp(in) || s.floatOp(in) || s.conversionOp(in) || s.computeOne(in)
	if performed {
		return nil
	}
	if in.Op == bc.Trace || in.Op == bc.Print {
		t.fuel -= len(f.code.Lists[in.X])
	}
	return f.registerOp(in)
}

const (
	bufferFamily = 1 + iota
	listFamily
	globalFamily
)

// families sorts the operations by the first word of their names.
var families = sync.OnceValue(func() *[bc.OpCount]uint8 {
	var table [bc.OpCount]uint8
	for op := range bc.OpCount {
		first, _, _ := strings.Cut(op.Name(), ".")
		switch first {
		case "buffer":
			table[op] = bufferFamily
		case "list":
			table[op] = listFamily
		case "global":
			table[op] = globalFamily
		}
	}
	return &table
})

// failure is the error of vm.fail. A module cannot claim success, nor one of the runtime's own codes.
func failure(code status.Code, message string) error {
	if message == "" {
		message = "the module failed without a message"
	}
	if code == status.OK || code > status.Incompatible {
		return status.Errorf(status.Unknown, "%s (status %d)", message, int32(code))
	}
	return status.Errorf(code, "%s", message)
}

// registerOp performs what remains: the operations that choose, copy and compare registers, and vm.fail.
func (f *frame) registerOp(in *bc.Instruction) error {
	s := f.slots
	switch in.Op {
	case bc.Fail:
		return failure(status.Code(*s.u32(in.Arg[0])), f.code.Strings[in.Y])
	case bc.SwitchI32, bc.SwitchF32:
		*s.u32(in.Dst) = *s.u32(f.chosenCase(in).Index)
	case bc.SwitchI64, bc.SwitchF64:
		*s.u64(in.Dst) = *s.u64(f.chosenCase(in).Index)
	case bc.SwitchRef:
		return f.assignTyped(in, f.chosenCase(in))
	case bc.SelectRef:
		return f.selectRef(in)
	case bc.CastAnyRef:
		return f.assignTyped(in, refArg(in, 0))
	case bc.AssignRef:
		replace(&f.refs[in.Dst], take(&f.refs[in.Arg[0]], refArg(in, 0).Move))
	case bc.CmpEQRef:
		*s.u32(in.Dst) = truth(f.refs[in.Arg[0]] == f.refs[in.Arg[1]])
	case bc.CmpNERef:
		*s.u32(in.Dst) = truth(f.refs[in.Arg[0]] != f.refs[in.Arg[1]])
	case bc.ImportResolved:
		target := &f.instance.imports[in.X]
		*s.u32(in.Dst) = truth(target.native != nil || target.function != nil)
	case bc.Trace, bc.Print: // These print nothing in stock IREE either.
		for _, operand := range f.code.Lists[in.X] {
			if operand.Move {
				replace(&f.refs[operand.Index], nil)
			}
		}
	default:
		return status.Errorf(status.Unimplemented, "vm.%s is not implemented", in.Op.Name())
	}
	return nil
}

func refArg(in *bc.Instruction, n int) bc.Operand {
	return bc.Operand{Index: in.Arg[n], Class: bc.Ref, Move: in.Moved&(1<<n) != 0}
}

// chosenCase returns the register that a switch picks. Only its index and its move bit count.
func (f *frame) chosenCase(in *bc.Instruction) bc.Operand {
	cases := f.code.Lists[in.X]
	if index := int(*f.slots.u32(in.Arg[0])); index < len(cases) {
		return cases[index]
	}
	return refArg(in, 1)
}

// checkType checks a ref against the type that an instruction names.
func (f *frame) checkType(ref Ref, in *bc.Instruction) error {
	if want := &f.code.Module.Types[in.Y]; !hasType(ref, want) {
		return wrongType(ref, want.Text)
	}
	return nil
}

func (f *frame) assignTyped(in *bc.Instruction, from bc.Operand) error {
	if err := f.checkType(f.refs[from.Index], in); err != nil {
		return err
	}
	replace(&f.refs[in.Dst], take(&f.refs[from.Index], from.Move))
	return nil
}

func (f *frame) selectRef(in *bc.Instruction) error {
	chosen, other := refArg(in, 1), refArg(in, 2)
	if *f.slots.u32(in.Arg[0]) == 0 {
		chosen, other = other, chosen
	}
	if err := f.assignTyped(in, chosen); err != nil {
		return err
	}
	if other.Move && other.Index != in.Dst {
		replace(&f.refs[other.Index], nil)
	}
	return nil
}

// lastLetter returns the type of the value that an instruction loads or stores, which ends its layout.
func lastLetter(in *bc.Instruction) byte {
	layout := in.Op.Layout()
	return layout[len(layout)-1]
}

func (t *Thread) globalOp(f *frame, in *bc.Instruction) error {
	layout := in.Op.Layout()
	where := int(in.X)
	register := refArg(in, 0)
	if indirect := layout[0] == 'i'; indirect {
		where = int(*f.slots.u32(in.Arg[0]))
		register = refArg(in, 1)
	}
	register.Class = bc.ClassOf(lastLetter(in))
	loads := layout[len(layout)-2] == '>'
	if loads {
		register.Index = in.Dst
	} else {
		t.StoredGlobal = true
	}
	if register.Class == bc.Ref {
		return f.globalRefOp(in, where, register, loads)
	}
	size := 4
	if register.Class == bc.Wide {
		size = 8
	}
	if where+size > len(f.instance.globals) {
		return status.Errorf(status.OutOfRange, "global offset %d is out of range: the globals have %d bytes",
			int32(where), len(f.instance.globals))
	}
	global := f.instance.globals[where : where+size]
	if loads {
		f.set(register, Value{Bits: loadBits(global)})
	} else {
		storeBits(global, f.get(register).Bits)
	}
	return nil
}

func (f *frame) globalRefOp(in *bc.Instruction, index int, register bc.Operand, loads bool) error {
	if index >= len(f.instance.globalRefs) {
		return status.Errorf(status.OutOfRange, "ref global %d is out of range: there are %d",
			int32(index), len(f.instance.globalRefs))
	}
	from, to := &f.refs[register.Index], &f.instance.globalRefs[index]
	if loads {
		from, to = to, from
	}
	if err := f.checkType(*from, in); err != nil {
		return err
	}
	if !loads {
		markGlobal(*from)
	}
	replace(to, take(from, register.Move))
	return nil
}

// loadBits reads a number of 1, 2, 4 or 8 bytes.
func loadBits(data []byte) uint64 {
	switch len(data) {
	case 1:
		return uint64(data[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(data))
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	}
	return binary.LittleEndian.Uint64(data)
}

// storeBits writes a number of 1, 2, 4 or 8 bytes.
func storeBits(data []byte, bits uint64) {
	switch len(data) {
	case 1:
		data[0] = byte(bits)
	case 2:
		binary.LittleEndian.PutUint16(data, uint16(bits))
	case 4:
		binary.LittleEndian.PutUint32(data, uint32(bits))
	default:
		binary.LittleEndian.PutUint64(data, bits)
	}
}
