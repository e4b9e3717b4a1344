package core

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/signature"
)

// This file reads Go numbers and slices as the elements and tensors that a signature asks for.

// scalarCode returns the VM's code for a Go type: that of a number, or else 'r'.
func scalarCode(t reflect.Type) byte {
	if t == nil {
		return 'r'
	}
	switch t.Kind() {
	case reflect.Bool, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Uint8, reflect.Uint16, reflect.Uint32:
		return 'i'
	case reflect.Int, reflect.Int64, reflect.Uint, reflect.Uint64:
		return 'I'
	case reflect.Float32:
		return 'f'
	case reflect.Float64:
		return 'F'
	default:
		return 'r'
	}
}

func paramOf(code byte) signature.Param {
	if t := signature.ScalarType(code); t != 0 {
		return signature.Param{Kind: signature.Scalar, Type: t}
	}
	return signature.Param{Kind: signature.Ref}
}

// arrayFor reads a slice or a number as the tensor that p describes.
func arrayFor(ctx context.Context, arg any, p *signature.Param) (Array, error) {
	v := reflect.ValueOf(arg)
	if scalarCode(v.Type()) != 'r' {
		t := p.Type
		if t == 0 {
			t = signature.ScalarType(scalarCode(v.Type()))
		}
		bits, err := boundedBits(arg, t, p)
		size := min(hostvalue.CellSize(t), 8)
		return Array{Type: ElementType(t), Data: binary.LittleEndian.AppendUint64(nil, bits)[:size]}, err
	}
	if v.Kind() != reflect.Slice || elementTypes[v.Type().Elem().Kind()] == 0 {
		return Array{}, invalid("a Go %T cannot be passed; use a *core.Tensor, a core.Array, or a flat slice of sized numbers such as []float32", arg)
	}
	array := Array{Type: elementTypes[v.Type().Elem().Kind()], Data: []byte{}}
	if v.Len() > 0 {
		array.Data = unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(v.Type().Elem().Size()))
	}
	var err error
	array.Shape, err = shapeFor(v.Len(), p)
	if err != nil || !carries(element.Type(array.Type), p.Type) {
		return array, err
	}
	to := element.Make(cmp.Or(p.Sign, element.KindOf(p.Type)), p.Type.Bits())
	narrow := Array{Type: ElementType(p.Type), Shape: array.Shape, Data: make([]byte, len(array.Data))}
	return narrow, hostvalue.RecodeContext(ctx, narrow.Data, to, array.Data, element.Type(array.Type), v.Len())
}

// shapeFor gives count elements the shape of p, in which at most one dimension may be open.
func shapeFor(count int, p *signature.Param) ([]int, error) {
	if !p.Ranked {
		return []int{count}, nil
	}
	open := -1 // The dimension that is not known.
	known := 1 // The product of the others.
	for i, dim := range p.Shape {
		switch {
		case dim != element.Dynamic:
			known *= dim
		case open >= 0:
			return nil, invalid("a slice cannot say what its shape is; pass core.ArrayOf(values, shape...)")
		default:
			open = i
		}
	}
	if open < 0 && count == known {
		return p.Shape, nil
	}
	if open < 0 || known == 0 || count%known != 0 {
		return nil, invalid("%d values do not make a %s tensor", count, p.TypeName())
	}
	shape := slices.Clone(p.Shape)
	shape[open] = count / known
	return shape, nil
}

// number is a Go number in both forms. whole has the bits of an integer, with its sign extended.
type number struct {
	float float64
	whole uint64
}

func numberOf(arg any) (number, error) {
	v := reflect.ValueOf(arg)
	switch {
	case !v.IsValid():
		return number{}, invalid("got nil")
	case v.Kind() == reflect.Bool && v.Bool():
		return number{1, 1}, nil
	case v.Kind() == reflect.Bool:
		return number{}, nil
	case v.CanInt():
		return number{float64(v.Int()), uint64(v.Int())}, nil
	case v.CanUint():
		return number{float64(v.Uint()), v.Uint()}, nil
	case v.CanFloat():
		return number{v.Float(), uint64(int64(v.Float()))}, nil
	}
	return number{}, invalid("got a Go %T, not a number", arg)
}

// numberBits converts a Go number to an element of type t, and refuses what would change by more than rounding.
func numberBits(arg any, t element.Type) (uint64, error) {
	n, err := numberOf(arg)
	if err != nil {
		return 0, err
	}
	if element.IsInteger(t) && reflect.ValueOf(arg).CanFloat() && float64(int64(n.whole)) != n.float {
		return 0, invalid("%v is not an %v", arg, t)
	}
	if bits, ok := n.as(t); ok {
		return bits, nil
	}
	return 0, invalid("%v cannot be passed as %v; it is out of range, or needs a core.Array of its bits", arg, t)
}

// as returns the bits of n as an element of type t, and whether it is in that type's range.
func (n number) as(t element.Type) (bits uint64, ok bool) {
	width := t.Bits()
	switch {
	case element.KindOf(t) == element.Unsigned && n.float < 0:
		return 0, false
	case t == element.F64:
		return math.Float64bits(n.float), true
	case t == element.F32:
		overflows := math.Abs(n.float) > math.MaxFloat32 && !math.IsInf(n.float, 0)
		return uint64(math.Float32bits(float32(n.float))), !overflows
	case t == element.Bool:
		return n.whole, n.whole <= 1
	case !element.IsInteger(t) || width > 64:
		return 0, false
	case width == 64:
		return n.whole, true
	}
	// Either sign is taken, since most of a module's integers have none.
	fits := n.float >= -math.Exp2(float64(width-1)) && n.float < math.Exp2(float64(width))
	return n.whole & (1<<width - 1), fits
}
