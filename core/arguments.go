package core

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/program"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/signature"
)

// maxListDepth bounds the nesting of lists, in either direction.
const maxListDepth = 64

// encoder turns Go values into the VM's. The caller owns the references that it returns.
type encoder struct {
	runtime *Runtime
	call    *natives.Call
	// ready gathers the points at which the tensors seen so far are ready.
	ready sched.Points
}

func (f *Function) pass(call *program.Call, args []any) error {
	declared := call.Signature
	if len(args) != len(declared.Inputs) {
		return invalid("%v takes %d arguments, but %d were given", declared, len(declared.Inputs), len(args))
	}
	e := encoder{runtime: f.module.runtime, call: call.Host()}
	for i, arg := range args {
		value, err := e.encode(arg, &declared.Inputs[i], 0)
		if err != nil {
			return fmt.Errorf("argument %d of %s (%v): %w", i, declared.Name, declared.Inputs[i], err)
		}
		call.Push(value)
	}
	call.Await(e.ready)
	return nil
}

func (e *encoder) encode(arg any, p *signature.Param, depth int) (vm.Value, error) {
	if p.Kind == signature.Scalar {
		bits, err := numberBits(arg, p.Type)
		return vm.Value{Bits: bits}, err
	}
	var ref vm.Ref
	var err error
	switch v := arg.(type) {
	case nil:
		return vm.Value{}, nil
	case *Tensor:
		ref, err = e.tensor(v, p, p.Kind == signature.Buffer)
	case Buffer:
		ref, err = e.tensor(v.Tensor, p, true)
	case Array:
		ref, err = e.array(v, p)
	case *Fence:
		e.call.OpenEnded = true
		ref, err = &natives.Fence{Points: v.pointsOrNil()}, e.runtime.checkFence(v)
	case Bytes:
		ref = vm.NewBuffer(slices.Clone(v), true)
	case string:
		ref = vm.NewBuffer([]byte(v), false)
	case []any:
		ref, err = e.list(v, depth)
	case Results:
		ref, err = e.list(v, depth)
	default:
		var array Array
		if array, err = arrayFor(arg, p); err == nil {
			ref, err = e.array(array, p)
		}
	}
	if err != nil {
		return vm.Value{}, err
	}
	if !kindTakes(p.Kind, ref) {
		ref.Release()
		return vm.Value{}, invalid("got a %s", ref.RefType())
	}
	return vm.Value{Ref: ref}, nil
}

func kindTakes(kind signature.Kind, ref vm.Ref) bool {
	switch ref.(type) {
	case *natives.View:
		return kind == signature.Tensor || kind == signature.Ref
	case *natives.Buffer:
		return kind == signature.Buffer || kind == signature.Ref
	case *natives.Fence:
		return kind == signature.Fence || kind == signature.Ref
	case *vm.List:
		return kind == signature.List || kind == signature.Ref
	}
	return kind == signature.Bytes || kind == signature.Ref
}

func checkTensor(t element.Type, shape []int, p *signature.Param) error {
	if p.Kind == signature.Tensor && !p.Accepts(t, shape) {
		return invalid("expected %s, but got %s", p.TypeName(), signature.Param{Type: t, Shape: shape, Ranked: true}.TypeName())
	}
	return nil
}

func (e *encoder) tensor(t *Tensor, p *signature.Param, bare bool) (vm.Ref, error) {
	view, ready, err := t.acquire(e.runtime)
	if err != nil {
		return nil, err
	}
	if err = checkTensor(view.Type, view.Shape, p); err == nil && len(ready) == 0 {
		err = view.Buffer.Err() // Otherwise its fence has the first cause.
	}
	if err != nil {
		view.Release()
		return nil, err
	}
	e.ready = e.ready.Join(ready)
	return unwrap(view, bare), nil
}

// unwrap trades a reference to view for one to its buffer, if bare.
func unwrap(view *natives.View, bare bool) vm.Ref {
	if !bare {
		return view
	}
	defer view.Release()
	view.Buffer.Retain()
	return view.Buffer
}

func (e *encoder) array(a Array, p *signature.Param) (vm.Ref, error) {
	if err := checkTensor(element.Type(a.Type), a.Shape, p); err != nil {
		return nil, err
	}
	ctx, env := e.call.Context, e.call.Env
	session, err := env.Session(ctx, env.Home())
	if err != nil {
		return nil, err
	}
	view, err := a.upload(ctx, session, env.Placement())
	if err != nil {
		return nil, err
	}
	return unwrap(view, p.Kind == signature.Buffer), nil
}

func (e *encoder) list(items []any, depth int) (vm.Ref, error) {
	if depth >= maxListDepth {
		return nil, invalid("lists are nested more than %d deep", maxListDepth)
	}
	list := vm.NewList()
	for _, item := range items {
		code := scalarCode(reflect.TypeOf(item))
		p := paramOf(code)
		value, err := e.encode(item, &p, depth+1)
		if err != nil {
			list.Release()
			return nil, err
		}
		if list.Append(value, code); value.Ref != nil {
			value.Ref.Release()
		}
	}
	return list, nil
}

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
func arrayFor(arg any, p *signature.Param) (Array, error) {
	v := reflect.ValueOf(arg)
	if scalarCode(v.Type()) != 'r' {
		t := p.Type
		if t == 0 {
			t = signature.ScalarType(scalarCode(v.Type()))
		}
		bits, err := numberBits(arg, t)
		return Array{Type: ElementType(t), Data: binary.LittleEndian.AppendUint64(nil, bits)[:min((t.Bits()+7)/8, 8)]}, err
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
	return array, err
}

// shapeFor gives count elements the shape of p, in which at most one dimension may be open.
func shapeFor(count int, p *signature.Param) ([]int, error) {
	if !p.Ranked {
		return []int{count}, nil
	}
	open, known := -1, 1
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

// numberBits converts a Go number to an element of type t, and refuses what would change by more than rounding.
func numberBits(arg any, t element.Type) (uint64, error) {
	v := reflect.ValueOf(arg)
	var number float64
	var whole uint64
	switch {
	case !v.IsValid():
		return 0, invalid("got nil")
	case v.Kind() == reflect.Bool:
		if v.Bool() {
			number, whole = 1, 1
		}
	case v.CanInt():
		number, whole = float64(v.Int()), uint64(v.Int())
	case v.CanUint():
		number, whole = float64(v.Uint()), v.Uint()
	case v.CanFloat():
		if number, whole = v.Float(), uint64(int64(v.Float())); element.IsInteger(t) && float64(int64(whole)) != number {
			return 0, invalid("%v is not an %v", arg, t)
		}
	default:
		return 0, invalid("got a Go %T, not a number", arg)
	}
	switch width := t.Bits(); {
	case element.KindOf(t) == element.Unsigned && number < 0:
	case t == element.F64:
		return math.Float64bits(number), nil
	case t == element.F32 && (math.Abs(number) <= math.MaxFloat32 || math.IsInf(number, 0) || math.IsNaN(number)):
		return uint64(math.Float32bits(float32(number))), nil
	case t == element.Bool && whole <= 1, element.IsInteger(t) && width == 64:
		return whole, nil
	case element.IsInteger(t) && t != element.Bool && width < 64 && number >= -math.Exp2(float64(width-1)) && number < math.Exp2(float64(width)):
		return whole & (1<<width - 1), nil
	}
	return 0, invalid("%v cannot be passed as %v; it is out of range, or needs a core.Array of its bits", arg, t)
}
