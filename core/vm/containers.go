package vm

import (
	"bytes"

	"github.com/dchest/siphash"

	bc "github.com/ireerun/ireerun/internal/bytecode"
)

// The key of vm.buffer.hash is the one in SipHash's own test vectors.
const hashKey0, hashKey1 = 0x0706050403020100, 0x0f0e0d0c0b0a0908

// number returns the register with the value that an instruction loads into Dst or stores from an Arg.
func number(in *bc.Instruction, index uint16) bc.Operand {
	return bc.Operand{Index: index, Class: bc.ClassOf(lastLetter(in))}
}

// spendOnBytes uses up the fuel for work on size bytes.
func (t *Thread) spendOnBytes(size uint64) error {
	const bytesPerFuel = 8
	return t.spend(int(min(size/bytesPerFuel, maxFuel+1)))
}

// bufferAt returns the buffer and the offset in it that an instruction has as its operands n and n+1.
func (f *frame) bufferAt(in *bc.Instruction, n int) (buffer Ref, offset uint64) {
	return f.refs[in.Arg[n]], *f.slots.u64(in.Arg[n+1])
}

func (t *Thread) bufferOp(f *frame, in *bc.Instruction) error {
	s := f.slots
	switch in.Op {
	case bc.BufferAlloc: // Bytecode cannot see an address, so the alignment does not matter.
		size := *s.u64(in.Arg[0])
		b, err := f.instance.heap.newBuffer(size)
		if err != nil {
			return err
		}
		replace(&f.refs[in.Dst], b)
		return t.spendOnBytes(size)
	case bc.BufferLength:
		b, ok := f.refs[in.Arg[0]].(*Buffer)
		if !ok {
			return wrongType(f.refs[in.Arg[0]], "!vm.buffer")
		}
		*s.i64(in.Dst) = b.Len()
		return nil
	case bc.BufferClone, bc.BufferHash:
		return t.wholeRangeOp(f, in)
	case bc.BufferCopy, bc.BufferCompare:
		return t.twoRangeOp(f, in)
	case bc.BufferFillI8, bc.BufferFillI16, bc.BufferFillI32, bc.BufferFillI64, bc.BufferFillF32, bc.BufferFillF64:
		return t.fill(f, in)
	case bc.BufferStoreI8, bc.BufferStoreI16, bc.BufferStoreI32, bc.BufferStoreI64, bc.BufferStoreF32, bc.BufferStoreF64:
		buffer, offset := f.bufferAt(in, 0)
		data, err := t.writable(buffer, offset, 1, in.Op.ElementSize())
		if err == nil {
			storeBits(data, f.get(number(in, in.Arg[2])).Bits)
		}
		return err
	}
	return f.load(in)
}

func (f *frame) load(in *bc.Instruction) error {
	buffer, offset := f.bufferAt(in, 0)
	data, err := readable(buffer, offset, 1, in.Op.ElementSize())
	if err != nil {
		return err
	}
	bits := loadBits(data)
	switch in.Op {
	case bc.BufferLoadI8S:
		bits = uint64(int8(bits))
	case bc.BufferLoadI16S:
		bits = uint64(int16(bits))
	}
	f.set(number(in, in.Dst), Value{Bits: bits})
	return nil
}

func (t *Thread) fill(f *frame, in *bc.Instruction) error {
	size := in.Op.ElementSize()
	buffer, offset := f.bufferAt(in, 0)
	count := *f.slots.u64(in.Arg[2])
	data, err := t.writable(buffer, offset, count, size)
	if err != nil || len(data) == 0 {
		return err
	}
	storeBits(data[:size], f.get(number(in, in.Arg[3])).Bits)
	for done := int(size); done < len(data); {
		done += copy(data[done:], data[:done])
	}
	return t.spendOnBytes(uint64(len(data)))
}

func (t *Thread) wholeRangeOp(f *frame, in *bc.Instruction) error {
	buffer, offset := f.bufferAt(in, 0)
	size := *f.slots.u64(in.Arg[2])
	source, err := readable(buffer, offset, size, 1)
	if err != nil {
		return err
	}
	if in.Op == bc.BufferHash {
		*f.slots.u64(in.Dst) = siphash.Hash(hashKey0, hashKey1, source)
		return t.spendOnBytes(size)
	}
	clone, err := f.instance.heap.newBuffer(size)
	if err != nil {
		return err
	}
	copy(clone.data, source)
	replace(&f.refs[in.Dst], clone)
	return t.spendOnBytes(size)
}

func (t *Thread) twoRangeOp(f *frame, in *bc.Instruction) error {
	s := f.slots
	firstBuffer, firstOffset := f.bufferAt(in, 0)
	secondBuffer, secondOffset := f.bufferAt(in, 2)
	size := *s.u64(in.Arg[4])
	first, err := readable(firstBuffer, firstOffset, size, 1)
	if err != nil {
		return err
	}
	if in.Op == bc.BufferCopy {
		target, err := t.writable(secondBuffer, secondOffset, size, 1)
		if err != nil {
			return err
		}
		copy(target, first)
		return t.spendOnBytes(size)
	}
	second, err := readable(secondBuffer, secondOffset, size, 1)
	if err != nil {
		return err
	}
	*s.u32(in.Dst) = truth(bytes.Equal(first, second))
	return t.spendOnBytes(size)
}

func (t *Thread) listOp(f *frame, in *bc.Instruction) error {
	if in.Op == bc.ListAlloc { // A capacity is only a hint, so nothing is reserved.
		list, err := f.instance.heap.newList(&f.code.Module.Types[in.Y])
		if err == nil {
			replace(&f.refs[in.Dst], list)
		}
		return err
	}
	list, ok := f.refs[in.Arg[0]].(*List)
	if !ok {
		return wrongType(f.refs[in.Arg[0]], "!vm.list")
	}
	switch in.Op {
	case bc.ListReserve:
	case bc.ListSize:
		*f.slots.u32(in.Dst) = uint32(list.Len())
	case bc.ListGetI32, bc.ListGetI64, bc.ListGetF32, bc.ListGetF64:
		bits, err := list.number(*f.slots.u32(in.Arg[1]), lastLetter(in))
		f.set(number(in, in.Dst), Value{Bits: bits})
		return err
	default:
		return t.changeList(f, in, list)
	}
	return nil
}

func (f *frame) listGetRef(in *bc.Instruction) error {
	list, ok := f.refs[in.Arg[0]].(*List)
	if !ok {
		return wrongType(f.refs[in.Arg[0]], "!vm.list")
	}
	ref, err := list.ref(*f.slots.u32(in.Arg[1]))
	if !hasType(ref, &f.code.Module.Types[in.Y]) {
		ref = nil
	}
	replace(&f.refs[in.Dst], retained(ref))
	return err
}

func (t *Thread) changeList(f *frame, in *bc.Instruction, list *List) error {
	t.StoredGlobal = t.StoredGlobal || list.global.Load()
	index := *f.slots.u32(in.Arg[1])
	switch in.Op {
	case bc.ListResize:
		if err := list.resize(int(index), f.instance.heap); err != nil {
			return err
		}
		return t.spendOnBytes(8 * uint64(index))
	case bc.ListSetRef:
		err := list.setRef(index, f.refs[in.Arg[2]])
		if refArg(in, 2).Move {
			replace(&f.refs[in.Arg[2]], nil)
		}
		return err
	}
	return list.setNumber(index, f.get(number(in, in.Arg[2])).Bits, lastLetter(in))
}
