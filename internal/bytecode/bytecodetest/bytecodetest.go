// Package bytecodetest writes modules for tests, including those that no compiler would write.
package bytecodetest

import (
	"encoding/binary"
	"slices"
	"strings"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/ireerun/ireerun/internal/bytecode"
)

// The bits of an encoded register, and of a reference to an import.
const (
	Ref    = 0x8000
	Move   = 0x4000
	Import = 1 << 31
)

// Module describes a module named "test". Each function is exported under its name.
type Module struct {
	// Version is major<<16 | minor. Zero means 17.0.
	Version                 uint32
	Types                   []string
	Imports                 []bytecode.Import
	GlobalBytes, GlobalRefs int32
	Functions               []Function
	// Constants are the lengths of large constants, whose bytes the file lacks.
	Constants []int64
}

// Function is a function that declares 8,192 slots, 128 refs and one block. Only stock IREE minds the last.
type Function struct {
	Name, Signature string
	Code            Code
	// Key and Value are a reflection attribute, if Key is set.
	Key, Value string
}

// Code is bytecode that is being written.
type Code []byte

// List is a list of registers or segment sizes.
type List []int

// Edge is a branch target with its pairs of source and destination.
type Edge struct {
	Target int
	Moves  []int
}

// Block starts a block and returns its offset.
func (c *Code) Block() int {
	*c = append(*c, byte(bytecode.Block))
	return len(*c) - 1
}

// Op adds an instruction. An int is a register; a uint32, uint64, string, List or Edge is itself.
func (c *Code) Op(op bytecode.Op, fields ...any) {
	switch {
	case op >= bytecode.GlobalLoadF64:
		*c = append(*c, 0xE1, byte(op-bytecode.GlobalLoadF64))
	case op >= bytecode.GlobalLoadF32:
		*c = append(*c, 0xE0, byte(op-bytecode.GlobalLoadF32))
	default:
		*c = append(*c, byte(op))
	}
	for _, field := range fields {
		c.Field(field)
	}
}

// Field adds a field to the last instruction.
func (c *Code) Field(field any) {
	switch field := field.(type) {
	case int:
		*c = binary.LittleEndian.AppendUint16(*c, uint16(field))
	case string:
		c.Field(len(field))
		*c = append(*c, field...)
	case List:
		c.list(len(field), field)
	case Edge:
		c.Field(uint32(field.Target))
		c.list(len(field.Moves)/2, field.Moves)
	case uint32:
		*c = binary.LittleEndian.AppendUint32(*c, field)
	default:
		*c = binary.LittleEndian.AppendUint64(*c, field.(uint64))
	}
}

func (c *Code) list(count int, entries []int) {
	*c = append(*c, make([]byte, len(*c)%2)...)
	c.Field(count)
	for _, entry := range entries {
		c.Field(entry)
	}
}

const floatFeatures int32 = 3

type builder struct{ *flatbuffers.Builder }

type offset = flatbuffers.UOffsetT

// table writes the fields in order. Each is an offset, an int32, an int64, or nil if absent.
func (b builder) table(fields ...any) offset {
	b.StartObject(len(fields))
	for id, field := range fields {
		switch field := field.(type) {
		case offset:
			b.PrependUOffsetTSlot(id, field, 0)
		case int32:
			b.PrependInt32Slot(id, field, 0)
		case int64:
			b.PrependInt64Slot(id, field, 0)
		}
	}
	return b.EndObject()
}

// File returns the module's bytes.
func (m Module) File() []byte {
	b := builder{flatbuffers.NewBuilder(0)}
	var types, imports, exports, signatures, constants []offset
	var descriptors []int32
	var code []byte
	for _, name := range m.Types {
		types = append(types, b.table(b.CreateString(name)))
	}
	for _, imported := range m.Imports {
		flags := int32(1)
		if imported.Optional {
			flags = 2
		}
		signature := b.table(b.CreateString(imported.Signature.String()))
		imports = append(imports, b.table(b.CreateString(imported.Name), signature, flags))
	}
	for _, length := range m.Constants {
		constants = append(constants, b.table(nil, nil, nil, nil, length))
	}
	for i, f := range m.Functions {
		exports = append(exports, b.table(b.CreateString(f.Name), int32(i)))
		var attributes any
		if f.Key != "" {
			attributes = b.CreateVectorOfTables([]offset{b.table(b.CreateString(f.Key), b.CreateString(f.Value))})
		}
		signatures = append(signatures, b.table(b.CreateString(f.Signature), attributes))
		descriptors = append(descriptors, int32(len(code)), int32(len(f.Code)), floatFeatures, 1<<16, 128<<16|8192)
		code = append(code, f.Code...)
	}
	b.StartVector(20, len(m.Functions), 4)
	for _, word := range slices.Backward(descriptors) {
		b.PrependInt32(word)
	}
	descriptorVector := b.EndVector(len(m.Functions))
	if m.Version == 0 {
		m.Version = 17 << 16
	}
	vector := b.CreateVectorOfTables
	root := b.table(
		b.CreateString("test"),
		nil, // The module's version.
		floatFeatures,
		nil, // Attributes.
		vector(types),
		nil, // Dependencies.
		vector(imports),
		vector(exports),
		vector(signatures),
		vector(constants),
		nil, // Rwdata.
		b.table(m.GlobalBytes, m.GlobalRefs),
		descriptorVector,
		int32(m.Version),
		b.CreateByteVector(code),
	)
	b.FinishWithFileIdentifier(root, []byte("IREE"))
	flat := b.FinishedBytes()
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(flat))), flat...)
}

// PlainOps returns the operations that take and give only numbers.
func PlainOps() (ops []bytecode.Op) {
	for op := range bytecode.OpCount {
		onlyNumbers := strings.Trim(op.Layout(), "iIfFkK>") == ""
		if onlyNumbers && !strings.HasPrefix(op.Name(), "global.") && op != bytecode.Block {
			ops = append(ops, op)
		}
	}
	return ops
}
