package main

import (
	"strconv"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
)

// format is text for a stack machine of 32-bit words. A line is a comment that starts with #, or one kernel:
//
//	double: id0 load0 2 mul id0 store1
const format = "abacus-text-v1"

const maxSlots = 16

type opcode int

const (
	push opcode = iota // A number pushes itself.
	id                 // idN and countN push the workgroup's id and the grid's size on axis N.
	count
	arg   // argN pushes constant N.
	load  // loadN replaces an index with that word of binding N.
	store // storeN pops an index, and then the word to put there in binding N.
	add   // These four replace two words with one.
	mul
	xor
	shr
	dup    // dup pushes the top word again.
	repeat // repeat pops a count and runs what lies between it and end so often. Loops do not nest.
	end
)

// mnemonic is how an opcode is written: what it does to the stack, and the bound on its N if it has one.
type mnemonic struct {
	opcode       opcode
	pops, pushes int
	slots        uint64
}

var mnemonics = map[string]mnemonic{
	"": {push, 0, 1, 1 << 32}, "id": {id, 0, 1, 3}, "count": {count, 0, 1, 3}, "arg": {arg, 0, 1, maxSlots},
	"load": {load, 1, 1, maxSlots}, "store": {store, 2, 0, maxSlots},
	"add": {add, 2, 1, 0}, "mul": {mul, 2, 1, 0}, "xor": {xor, 2, 1, 0}, "shr": {shr, 2, 1, 0},
	"dup": {dup, 1, 2, 0}, "repeat": {repeat, 1, 0, 0}, "end": {end, 0, 0, 0},
}

type instruction struct {
	opcode opcode
	// operand is the number or N. For repeat and end it is where the other one is.
	operand uint32
}

type executable struct {
	info    hal.ExecutableInfo
	kernels [][]instruction
}

func (e *executable) Info() hal.ExecutableInfo { return e.info }
func (e *executable) Close() error             { return nil }

// assemble checks all that it can, since an executable is untrusted.
func assemble(text string) (*executable, error) {
	e := &executable{}
	for number, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, body, ok := strings.Cut(line, ":")
		if !ok {
			return nil, hal.Errorf(hal.InvalidArgument, "line %d does not start with a kernel's name and a colon", number+1)
		}
		kernel, err := assembleKernel(strings.Fields(body))
		if err != nil {
			return nil, hal.Errorf(hal.InvalidArgument, "line %d: %w", number+1, err)
		}
		e.kernels = append(e.kernels, kernel)
		e.info.Exports = append(e.info.Exports, describe(name, kernel))
	}
	if len(e.kernels) == 0 {
		return nil, hal.Errorf(hal.InvalidArgument, "the executable has no kernels")
	}
	return e, nil
}

func assembleKernel(words []string) ([]instruction, error) {
	var kernel []instruction
	depth := 0
	loop := -1
	loopDepth := 0
	for at, word := range words {
		name := strings.TrimRight(word, "0123456789")
		m, known := mnemonics[name]
		operand, err := strconv.ParseUint(word[len(name):], 10, 32)
		validOperand := word == name
		if m.slots > 0 {
			validOperand = err == nil && operand < m.slots
		}
		if !known || !validOperand {
			return nil, hal.Errorf(hal.InvalidArgument, "%.20q is not an instruction", word)
		}
		if depth < m.pops {
			return nil, hal.Errorf(hal.InvalidArgument, "%s needs %d words on the stack", word, m.pops)
		}
		depth += m.pushes - m.pops
		switch {
		case m.opcode == repeat && loop < 0:
			loop = at
			loopDepth = depth
		case m.opcode == end && loop >= 0 && depth == loopDepth:
			kernel[loop].operand = uint32(at)
			operand = uint64(loop)
			loop = -1
		case m.opcode == repeat || m.opcode == end:
			return nil, hal.Errorf(hal.InvalidArgument, "a loop must be repeat to end, not nest, and keep the stack's depth")
		}
		kernel = append(kernel, instruction{m.opcode, uint32(operand)})
	}
	if loop >= 0 {
		return nil, hal.Errorf(hal.InvalidArgument, "repeat has no end")
	}
	return kernel, nil
}

// describe counts what a kernel reads, so that core refuses a dispatch that has less.
func describe(name string, kernel []instruction) hal.Export {
	export := hal.Export{Name: name, Block: [3]uint32{1, 1, 1}}
	for _, i := range kernel {
		switch i.opcode {
		case arg:
			export.Constants = max(export.Constants, int(i.operand)+1)
		case load, store:
			export.Bindings = max(export.Bindings, int(i.operand)+1)
		}
	}
	return export
}
