package core

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

// ElementType is the type of a tensor's elements, with IREE's number for it.
type ElementType uint32

// The common element types. [ParseElementType] gives the others, such as i4 and f8E4M3FN.
// As in IREE, I8 to I64 have no sign of their own, and modules take unsigned integers for them too.
const (
	Bool = ElementType(element.Bool)
	I8   = ElementType(element.I8)
	I16  = ElementType(element.I16)
	I32  = ElementType(element.I32)
	I64  = ElementType(element.I64)
	U8   = ElementType(element.U8)
	U16  = ElementType(element.U16)
	U32  = ElementType(element.U32)
	U64  = ElementType(element.U64)
	F16  = ElementType(element.F16)
	BF16 = ElementType(element.BF16)
	F32  = ElementType(element.F32)
	F64  = ElementType(element.F64)
	C64  = ElementType(element.C64)
	C128 = ElementType(element.C128)
)

// ParseElementType is the inverse of [ElementType.String].
func ParseElementType(name string) (ElementType, error) {
	t, ok := element.Parse(name)
	if !ok {
		return 0, public(invalid("unknown element type %q; types are spelled like f32, bf16, i8 and ui8", name))
	}
	return ElementType(t), nil
}

// String spells t as IREE's tools do: f32, i8, ui8, i1.
func (t ElementType) String() string { return element.Type(t).String() }

// Bits returns the width of one element. A Bool takes 8. In a tensor, integers of 1, 2 and 4 bits are packed, and any
// other takes a number of bytes that is a power of two: one for an i6, and four for an i24.
func (t ElementType) Bits() int { return element.Type(t).Bits() }

// Element is a Go type that stands for tensor elements.
type Element interface {
	~bool | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Raw is the [Element] for the bytes of a tensor of any type.
type Raw byte

var elementTypes = [...]ElementType{
	reflect.Bool: Bool, reflect.Int8: I8, reflect.Int16: I16, reflect.Int32: I32, reflect.Int64: I64,
	reflect.Uint8: U8, reflect.Uint16: U16, reflect.Uint32: U32, reflect.Uint64: U64,
	reflect.Float32: F32, reflect.Float64: F64, reflect.Complex64: C64, reflect.Complex128: C128, reflect.UnsafePointer: 0,
}

// Array is a tensor's value in the program's own memory. As an argument it is copied to the device for each call,
// so unlike a [Tensor] it survives a driver's crash.
type Array struct {
	Type  ElementType
	Shape []int
	// Data is the elements, little-endian and in row-major order. Nil stands for zeros.
	Data []byte
}

// ArrayOf returns an array that shares data's memory. With no shape it has one dimension.
// For a type that Go lacks, pass the elements' bits and then set Type.
func ArrayOf[T Element](data []T, shape ...int) Array {
	if len(shape) == 0 {
		shape = []int{len(data)}
	}
	return Array{Type: elementTypes[reflect.TypeFor[T]().Kind()], Shape: shape, Data: bytesOf(data)}
}

// String returns the array's type, such as 2x3xf32.
func (a Array) String() string { return element.Describe(element.Type(a.Type), a.Shape) }

// checkedSize returns the bytes that the array takes, and fails if Data has another length.
func (a Array) checkedSize() (int, error) {
	size, err := element.ByteSize(element.Type(a.Type), a.Shape)
	if err != nil {
		return 0, err
	}
	if a.Data != nil && element.Known(element.Type(a.Type)) && len(a.Data) != size {
		return 0, invalid("a %v tensor takes %d bytes, but %d were given", a, size, len(a.Data))
	}
	return size, nil
}

func (a Array) upload(ctx context.Context, heap *memory.Heap) (*natives.View, error) {
	if _, err := a.checkedSize(); err != nil {
		return nil, err
	}
	view, err := natives.AllocateView(ctx, heap, nil, element.Type(a.Type), a.Shape)
	if err != nil {
		return nil, err
	}
	if a.Data == nil {
		err = view.Buffer.Clear(ctx)
	} else {
		err = view.Buffer.Write(ctx, a.Data)
	}
	if err != nil {
		view.Release()
		return nil, err
	}
	return view, nil
}

// bytesOf is never nil, since a nil Array.Data stands for zeros.
func bytesOf[T Element](data []T) []byte {
	if len(data) == 0 {
		return []byte{}
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(&data[0])), len(data)*int(unsafe.Sizeof(data[0])))
}

func elementsOf[T Element](data []byte) []T {
	var zero T
	if len(data) == 0 {
		return []T{}
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), len(data)/int(unsafe.Sizeof(zero)))
}

func typeOf[T Element]() element.Type { return element.Type(elementTypes[reflect.TypeFor[T]().Kind()]) }

func checkElement[T Element](stored element.Type) error {
	if reflect.TypeFor[T]() == reflect.TypeFor[Raw]() || standsFor(typeOf[T](), stored) {
		return nil
	}
	return invalid("the tensor holds %v elements, which cannot be used as Go's %v", stored, reflect.TypeFor[T]())
}

// standsFor accepts a Go type for elements of its own kind and width, and an unsigned one for the bits of a type that
// Go lacks.
func standsFor(goType, stored element.Type) bool {
	switch {
	case goType == element.Bool:
		return stored == element.Bool
	case element.Fits(stored, goType) || carries(goType, stored):
		return true
	case goHas(stored):
		return false
	}
	return element.KindOf(goType) == element.Unsigned && goType.Bits() == max(stored.Bits(), 8)
}

// carries reports whether stored is an integer such as i6, and goType an integer of the width that it is stored in.
func carries(goType, stored element.Type) bool {
	return element.IsPadded(stored) && hostvalue.IsWhole(stored) && goType != element.Bool && element.Fits(hostvalue.Carrier(stored), goType)
}

func goHas(t element.Type) bool {
	isWholeBytes := element.IsInteger(t) && t.Bits() >= 8
	return isWholeBytes || t == element.F32 || t == element.F64 || t == element.C64 || t == element.C128
}
