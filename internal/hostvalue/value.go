// Package hostvalue holds a function's arguments and results in host memory, and prints and compares them as IREE's
// tools do.
//
// It knows nothing of devices: a value is an element type, a shape and bytes.
package hostvalue

import (
	"encoding/binary"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/status"
)

// Kind is what a value is to the VM.
type Kind uint8

// The kinds of value.
const (
	Null         Kind = iota // A null reference, or an expectation that matches anything.
	Scalar                   // An i32, i64, f32 or f64 in a register.
	Tensor                   // A hal.buffer_view.
	DeviceBuffer             // A hal.buffer.
	HostBuffer               // A vm.buffer.
	List                     // A vm.list.
	Reference                // Any other reference. As a parameter, a reference of unknown type.
)

// Layout is the element type and the shape of dense, row-major data.
type Layout struct {
	Type  element.Type
	Shape []int
}

func (l Layout) String() string { return element.Describe(l.Type, l.Shape) }

// Count returns the number of elements. The layout must have passed [element.ByteSize].
func (l Layout) Count() int {
	count := 1
	for _, dim := range l.Shape {
		count *= dim
	}
	return count
}

// Value is an argument or a result in host memory.
type Value struct {
	Kind Kind
	// Layout describes Data. A scalar has no dimensions, and a buffer is a vector of i8.
	Layout
	// Data is little-endian. Elements take [element.Type.StorageBits] each, and fill a byte from its lowest bits.
	Data []byte
	// Items are the contents of a List.
	Items []Value
	// TypeName is the VM's name for the type of a Reference, such as hal.fence.
	TypeName string
}

// ScalarOf returns a scalar of type t whose bits are the lowest of raw.
func ScalarOf(t element.Type, raw uint64) Value {
	return Value{Kind: Scalar, Layout: Layout{Type: t}, Data: binary.LittleEndian.AppendUint64(nil, raw)[:t.Bits()/8]}
}

// Bits returns the bits of a scalar.
func (v Value) Bits() uint64 { return Load(v.Data, v.Type.Bits(), 0) }

// Validate checks that Data holds all the elements that the layout promises.
func (v Value) Validate() error {
	size, err := element.ByteSize(v.Type, v.Shape)
	if err == nil && (size > len(v.Data) || v.Type.Bits() == 0) {
		err = status.Errorf(status.OutOfRange, "%d bytes do not hold a %s tensor", len(v.Data), v.Layout)
	}
	return err
}

// ValidateElements checks that each element of v can be read.
func (v Value) ValidateElements() error {
	if !IsAddressable(v.Type) {
		return status.Errorf(status.Unimplemented, "the elements of %s straddle bytes; write it as raw bytes, with --output=@FILE",
			v.Layout)
	}
	return v.Validate()
}

// VMType spells the type of v as the VM does.
func (v Value) VMType() string {
	switch v.Kind {
	case Null:
		return "empty"
	case Scalar:
		return v.Type.String()
	case Tensor:
		return "hal.buffer_view"
	case DeviceBuffer:
		return "hal.buffer"
	case HostBuffer:
		return "vm.buffer"
	case List:
		return "vm.list"
	}
	return v.TypeName
}
