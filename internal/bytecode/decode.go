package bytecode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

const (
	prefixF32, prefixF64 = 0xE0, 0xE1
	refBit               = 0x8000
	moveBit              = 0x4000
	importBit            = 1 << 31
	// Before this version, the move bit also marks uses that must not move. There it is dropped, which only delays a
	// release until the function returns.
	exactMovesSince = 16
)

var errUnknownOpcode = errors.New("unknown opcode")

// decoder verifies and decodes one function. After the first fault it reads zeros.
type decoder struct {
	f                   *Function
	code                []byte
	slotLimit, refLimit int

	start, at    int      // The offsets of the current instruction and of the next field.
	blockOffsets []uint32 // Parallel to f.Blocks.
	err          error
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *decoder) decode() error {
	f := d.f
	// Stock IREE rounds both counts up to a power of two, so a compiler may rely on it.
	d.slotLimit = roundUpToPowerOfTwo(d.slotLimit)
	d.refLimit = roundUpToPowerOfTwo(d.refLimit)
	const typicalSize = 8
	f.Code = make([]Instruction, 0, len(d.code)/typicalSize)
	f.Offsets = make([]uint32, 0, len(d.code)/typicalSize)
	inBlock := false
	for d.at < len(d.code) && d.err == nil {
		d.start = d.at
		op := d.opcode()
		switch {
		case op == Block && !inBlock:
			f.Blocks = append(f.Blocks, uint32(len(f.Code)))
			d.blockOffsets = append(d.blockOffsets, uint32(d.start))
			inBlock = true
		case op == Block:
			d.fail("a block has no terminator")
		case inBlock:
			f.Code = append(f.Code, d.instruction(op))
			f.Offsets = append(f.Offsets, uint32(d.start))
			inBlock = !op.EndsBlock()
		case len(f.Code) > 0 && isPadding(d.code[d.start:]):
			d.at = len(d.code)
		default:
			d.fail("an instruction lies outside any block")
		}
	}
	if d.err != nil {
		return d.err
	}
	if inBlock || len(f.Code) == 0 {
		return errors.New("the function does not end with a terminator")
	}
	d.resolveTargets()
	if d.err == nil {
		d.placeParameters()
	}
	return d.err
}

func roundUpToPowerOfTwo(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

// isPadding reports whether the rest of a function is the zeros that align the next one to 8 bytes.
func isPadding(rest []byte) bool { return len(rest) < 8 && strings.Trim(string(rest), "\x00") == "" }

// EndsBlock reports whether op is a terminator.
func (op Op) EndsBlock() bool {
	switch op {
	case Branch, CondBranch, BranchTable, Return, Fail, Yield, Break, CondBreak, CallYieldable, CallVariadicYieldable:
		return true
	}
	return false
}

func (d *decoder) take(size int) []byte {
	if d.err != nil || size > len(d.code)-d.at {
		d.fail("an instruction runs past the function's end")
		return make([]byte, size)
	}
	d.at += size
	return d.code[d.at-size : d.at]
}

func (d *decoder) u16() uint16 { return binary.LittleEndian.Uint16(d.take(2)) }
func (d *decoder) u32() uint32 { return binary.LittleEndian.Uint32(d.take(4)) }

// count starts a list, which is aligned to 2.
func (d *decoder) count(entrySize int) int {
	d.take(d.at & 1)
	count := int(d.u16())
	if count*entrySize > len(d.code)-d.at {
		d.fail("a list runs past the function's end")
		return 0
	}
	return count
}

func (d *decoder) opcode() Op {
	first, end := GlobalLoadI32, GlobalLoadF32 // The range of operations that the prefix, or its absence, selects.
	code := d.take(1)[0]
	switch code {
	case prefixF32:
		first, end = GlobalLoadF32, GlobalLoadF64
		code = d.take(1)[0]
	case prefixF64:
		first, end = GlobalLoadF64, OpCount
		code = d.take(1)[0]
	}
	if first+Op(code) >= end {
		d.fail("%w %#x", errUnknownOpcode, d.code[d.start:d.at])
		return Block
	}
	return first + Op(code)
}

// index reads a reference to width entries of a table.
func (d *decoder) index(what string, width, size int) uint32 {
	index := d.u32()
	if int(index)+width > size {
		d.fail("%s %d is out of range", what, index)
		return 0
	}
	return index
}

func (d *decoder) instruction(op Op) Instruction {
	f := d.f
	m := f.Module
	in := Instruction{Op: op}
	layout := op.Layout()
	var args, edges int
	for i := 0; i < len(layout); i++ {
		switch letter := layout[i]; letter {
		case '>':
			i++
			in.Dst = d.register(d.u16(), ClassOf(layout[i])).Index
		case 'i', 'I', 'f', 'F', 'r':
			operand := d.register(d.u16(), ClassOf(letter))
			in.Arg[args] = operand.Index
			if operand.Move {
				in.Moved |= 1 << args
			}
			args++
		case 'k':
			in.X = d.u32()
		case 'K':
			in.X = d.u32()
			in.Y = d.u32()
		case 'g':
			in.X = d.index("global offset", 4, m.GlobalBytes)
		case 'G':
			in.X = d.index("global offset", 8, m.GlobalBytes)
		case 'n':
			in.X = d.index("ref global", 1, m.GlobalRefs)
		case 'd':
			in.X = d.index("constant", 1, len(m.Rodata))
		case 't':
			in.Y = d.index("type", 1, len(m.Types))
		case 'm':
			in.X = d.u32() &^ importBit
			if int(in.X) >= len(m.Imports) {
				d.fail("import %d is out of range", in.X)
			}
		case 's':
			length := int(d.u16())
			in.Y = uint32(len(f.Strings))
			f.Strings = append(f.Strings, string(d.take(length)))
		case 'e':
			edges++
			if edges == 1 {
				in.X = d.edge()
			} else {
				in.Y = d.edge()
			}
		case 'b':
			in.X = d.edge()
			in.Y = uint32(d.u16())
			for n := uint32(0); n < in.Y && d.err == nil; n++ {
				d.edge()
			}
		case 'l', 'a', 'x':
			in.X = uint32(len(f.Lists))
			f.Lists = append(f.Lists, d.list(letter, layout[len(layout)-1]))
		case 'c':
			in.X = uint32(len(f.Calls))
			f.Calls = append(f.Calls, d.call(op))
		}
	}
	return in
}

// register checks an encoded register, and grows the frame to hold it.
func (d *decoder) register(code uint16, class Class) Operand {
	if (code&refBit != 0) != (class == Ref) {
		d.fail("register %#x is in the wrong bank", code)
		return Operand{Class: class}
	}
	operand := Operand{Index: code, Class: class}
	limit := d.slotLimit
	if class == Ref {
		limit = d.refLimit
		operand.Index = code &^ (refBit | moveBit)
		operand.Move = code&moveBit != 0 && d.f.Module.Major >= exactMovesSince
	}
	misaligned := class == Wide && operand.Index%2 != 0
	if int(operand.Index) >= limit || misaligned {
		d.fail("register %d is out of range or misaligned", operand.Index)
	}
	d.f.reserve(operand)
	return operand
}

func (f *Function) reserve(operand Operand) {
	if operand.Class == Ref {
		f.Refs = max(f.Refs, int(operand.Index)+1)
	} else {
		f.Slots = max(f.Slots, int(operand.Index|1)+1)
	}
}

// anyRegister reads a register of either bank.
func (d *decoder) anyRegister() Operand {
	code := d.u16()
	if code&refBit != 0 {
		return d.register(code, Ref)
	}
	return d.register(code, Narrow)
}

// list reads the list that a layout's letter stands for. The cases of a switch are of its result's type.
func (d *decoder) list(letter, result byte) []Operand {
	if letter == 'x' {
		return d.typed(d.f.Signature.Results)
	}
	list := make([]Operand, d.count(2))
	for i := range list {
		if letter == 'l' {
			list[i] = d.register(d.u16(), ClassOf(result))
		} else {
			list[i] = d.anyRegister()
		}
	}
	return list
}

// typed reads a list with a register for each letter.
func (d *decoder) typed(letters string) []Operand {
	count := d.count(2)
	if count != len(letters) {
		d.fail("a list has %d values where the signature has %d", count, len(letters))
		return nil
	}
	return d.appendTyped(make([]Operand, 0, count), letters)
}

func (d *decoder) appendTyped(list []Operand, letters string) []Operand {
	for i := range len(letters) {
		list = append(list, d.register(d.u16(), ClassOf(letters[i])))
	}
	return list
}

// edge reads a target and its moves. The file moves a 64-bit value in halves, which are joined here.
func (d *decoder) edge() uint32 {
	edge := Edge{Target: d.u32()}
	for range d.count(4) {
		from := d.anyRegister()
		move := Move{from, d.register(d.u16(), from.Class).Index}
		if last := len(edge.Moves) - 1; last >= 0 && areHalves(edge.Moves[last], move) {
			edge.Moves[last].From.Class = Wide
			continue
		}
		edge.Moves = append(edge.Moves, move)
		if from.Class == Ref {
			edge.MovesRefs = true
		}
	}
	d.f.Edges = append(d.f.Edges, edge)
	return uint32(len(d.f.Edges) - 1)
}

// areHalves reports whether two moves together copy one aligned pair of slots to another.
func areHalves(low, high Move) bool {
	if low.From.Class != Narrow || high.From.Class != Narrow {
		return false
	}
	aligned := low.From.Index%2 == 0 && low.To%2 == 0
	return aligned && high.From.Index == low.From.Index+1 && high.To == low.To+1
}

func (d *decoder) call(op Op) CallSite {
	m := d.f.Module
	reference := d.u32()
	site := CallSite{Callee: int(reference &^ importBit), Import: reference&importBit != 0, Next: uint32(len(d.f.Code) + 1)}
	var signature Signature
	switch {
	case site.Import && site.Callee < len(m.Imports):
		signature = m.Imports[site.Callee].Signature
	case !site.Import && site.Callee < len(m.Functions):
		signature = m.Functions[site.Callee].Signature
	default:
		d.fail("callee %#x is out of range", reference)
	}
	if op == CallVariadic || op == CallVariadicYieldable {
		site.Args = d.variadic(signature.Args)
	} else {
		site.Args = d.typed(signature.Args)
		if signature.Variadic() {
			d.fail("a plain call has a variadic callee")
		}
	}
	site.sortArgs()
	if op.EndsBlock() {
		site.Next = d.u32()
	}
	site.Results = d.typed(signature.Results)
	d.f.Values = max(d.f.Values, len(site.Args)+len(site.Results))
	return site
}

func (site *CallSite) sortArgs() {
	all := make([]Passed, 0, len(site.Args))
	for class := range site.ByClass {
		for i, arg := range site.Args {
			if arg.Class == Class(class) {
				all = append(all, Passed{uint32(i), arg.Index})
			}
		}
		site.ByClass[class] = all
		all = all[len(all):] // The next class uses the rest of the same allocation.
	}
	for _, arg := range site.Args {
		if arg.Move {
			site.Moved = append(site.Moved, arg.Index)
		}
	}
}

// variadic reads a size for each declared argument and then the flattened operands. It puts a Count before each group.
func (d *decoder) variadic(letters string) []Operand {
	sizes := d.take(2 * d.count(2))
	left := d.count(2)
	list := make([]Operand, 0, left+len(sizes)/2)
	for ; letters != "" && len(sizes) > 0 && d.err == nil; sizes = sizes[2:] {
		tuple, rest := letters[:1], letters[1:]
		repeats := 1
		if tuple == "C" {
			tuple, rest, _ = strings.Cut(rest, "D")
			repeats = int(binary.LittleEndian.Uint16(sizes))
			list = append(list, Operand{Index: uint16(repeats), Class: Count})
		}
		left -= repeats * len(tuple)
		if left < 0 {
			break
		}
		for range repeats {
			list = d.appendTyped(list, tuple)
		}
		letters = rest
	}
	if letters != "" || len(sizes) > 0 || left != 0 {
		d.fail("a variadic call does not match its callee's signature")
	}
	return list
}

// resolveTargets turns the byte offsets of targets into the indexes of instructions.
func (d *decoder) resolveTargets() {
	resolve := func(target *uint32) {
		block, found := slices.BinarySearch(d.blockOffsets, *target)
		if !found {
			d.fail("the branch target %#x is not a block", *target)
			return
		}
		*target = d.f.Blocks[block]
	}
	for _, in := range d.f.Code {
		edges := d.f.Outgoing(&in)
		for i := range edges {
			resolve(&edges[i].Target)
		}
		if in.Op == CallYieldable || in.Op == CallVariadicYieldable {
			resolve(&d.f.Calls[in.X].Next)
		}
	}
}
