// Package spirv reads what the driver needs to know of a kernel from its code, and adapts the code to a device's limits.
//
// It is safe on damaged code, but is no validator: what it accepts may still be refused by a device, or crash one.
package spirv

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	magic       = 0x07230203
	headerWords = 5
	// mostIDs is the specification's own limit.
	mostIDs = 1<<22 - 1
)

// The versions that differ in their rules, as a header has them.
const (
	version14 = 0x10400
	// Version15 is the newest that Vulkan 1.2 takes, and Version16 that 1.3 does.
	Version15 = 0x10500
	Version16 = 0x10600
)

const (
	opExtension           = 10
	opMemoryModel         = 14
	opEntryPoint          = 15
	opExecutionMode       = 16
	opCapability          = 17
	opTypeBool            = 20
	opTypeInt             = 21
	opTypeFloat           = 22
	opTypeVector          = 23
	opTypeArray           = 28
	opTypeStruct          = 30
	opTypePointer         = 32
	opConstant            = 43
	opFunction            = 54
	opFunctionEnd         = 56
	opFunctionCall        = 57
	opVariable            = 59
	opLoad                = 61
	opStore               = 62
	opCopyMemory          = 63
	opAccessChain         = 65
	opInBoundsAccessChain = 66
	opPtrAccessChain      = 67
	opArrayLength         = 68
	opDecorate            = 71
	opMemberDecorate      = 72
	opCompositeExtract    = 81
	opCopyObject          = 83
	opBitcast             = 124
	opIAdd                = 128
)

const (
	classInput         = 1
	classUniform       = 2
	classOutput        = 3
	classWorkgroup     = 4
	classStorageBuffer = 12
	classPhysical      = 5349
)

type instruction struct {
	op       uint32
	operands []uint32
}

func newInstruction(op uint32, operands ...uint32) instruction { return instruction{op, operands} }

// operand returns 0 for one that is missing. That is no id.
func (in instruction) operand(index int) uint32 {
	if index >= len(in.operands) {
		return 0
	}
	return in.operands[index]
}

// text returns the string that starts at an operand, and the index of the operand after it.
func (in instruction) text(start int) (text string, next int) {
	var data []byte
	for next = start; next < len(in.operands) && !slices.Contains(data[max(len(data)-4, 0):], 0); next++ {
		data = binary.LittleEndian.AppendUint32(data, in.operands[next])
	}
	text, _, _ = strings.Cut(string(data), "\x00")
	return text, min(next, len(in.operands))
}

func textOperands(text string) []uint32 {
	words := make([]uint32, len(text)/4+1)
	for i := range len(text) {
		words[i/4] |= uint32(text[i]) << (8 * (i % 4))
	}
	return words
}

// Module is parsed code.
type Module struct {
	Version      uint32
	generator    uint32
	bound        uint32
	instructions []instruction
}

// Parse checks that code is a whole series of instructions, and keeps no reference to it.
func Parse(code []byte) (*Module, error) {
	words := make([]uint32, len(code)/4)
	for i := range words {
		words[i] = binary.LittleEndian.Uint32(code[4*i:])
	}
	if len(words) < headerWords || words[0] != magic {
		return nil, errors.New("it has no SPIR-V header")
	}
	m := &Module{Version: words[1], generator: words[2], bound: words[3]}
	if m.bound > mostIDs {
		return nil, fmt.Errorf("it claims %d ids, and the limit is %d", m.bound, mostIDs)
	}
	for rest := words[headerWords:]; len(rest) > 0; {
		length := int(rest[0] >> 16)
		if length == 0 || length > len(rest) {
			return nil, fmt.Errorf("the instruction at word %d has %d words, and %d are left", len(words)-len(rest), length, len(rest))
		}
		m.instructions = append(m.instructions, instruction{rest[0] & 0xffff, rest[1:length:length]})
		rest = rest[length:]
	}
	if len(m.instructions) == 0 || m.instructions[len(m.instructions)-1].op != opFunctionEnd || m.find(opFunction) < 0 {
		return nil, errors.New("it does not end with a whole function")
	}
	return m, nil
}

// Words returns the code.
func (m *Module) Words() []uint32 {
	words := []uint32{magic, m.Version, m.generator, m.bound, 0}
	for _, in := range m.instructions {
		words = append(words, uint32(len(in.operands)+1)<<16|in.op)
		words = append(words, in.operands...)
	}
	return words
}

// find returns the index of the first instruction of a kind, or -1.
func (m *Module) find(op uint32) int {
	return slices.IndexFunc(m.instructions, func(in instruction) bool { return in.op == op })
}

// all yields the instructions of a kind.
func (m *Module) all(op uint32) func(yield func(*instruction) bool) {
	return func(yield func(*instruction) bool) {
		for i := range m.instructions {
			if in := &m.instructions[i]; in.op == op && !yield(in) {
				return
			}
		}
	}
}
