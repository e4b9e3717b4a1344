package core

import (
	"fmt"
	"reflect"
	"slices"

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
	call    *program.Invocation
	host    *natives.Host
	// ready gathers the points at which the tensors seen so far are ready. It may repeat a timeline.
	ready sched.Points
	// wait is the call's wait fence, before which a tensor's content may change.
	wait sched.Points
	// position is that of the argument being encoded.
	position int
}

func (f *Function) pass(call *program.Invocation, args []any) error {
	declared := call.Signature
	args, err := positional(declared, args)
	if err != nil {
		return err
	}
	if len(args) != len(declared.Inputs) {
		return invalid("%v takes %d arguments, but %d were given", declared, len(declared.Inputs), len(args))
	}
	e := encoder{runtime: f.module.runtime, call: call, host: call.Host(), wait: call.Wait}
	for i, arg := range args {
		e.position = i
		value, err := e.encode(arg, &declared.Inputs[i], 0)
		if err != nil {
			return aboutArgument(declared, i, err)
		}
		call.Push(value)
	}
	if err := declared.CheckLinks(call.ShapeOf); err != nil {
		return err
	}
	call.Await(e.ready.Compact())
	return nil
}

func aboutArgument(s *signature.Signature, position int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("argument %d of %s (%v): %w", position, s.Name, s.Inputs[position], err)
}

func (e *encoder) encode(arg any, p *signature.Param, depth int) (vm.Value, error) {
	if p.Kind == signature.Scalar {
		bits, err := boundedBits(arg, p.Type, p)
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
		ref, err = e.fence(v)
	case Bytes:
		ref = vm.NewBuffer(slices.Clone(v), true)
	case string:
		ref = vm.NewBuffer([]byte(v), false)
	case []any:
		ref, err = e.list(v, depth)
	case Results:
		ref, err = e.list(v, depth)
	case Named:
		err = invalid("a core.Named must be the call's only argument")
	default:
		ref, err = e.sliceOrNumber(arg, p)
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
	return p.CheckShape(shape)
}

func (e *encoder) tensor(t *Tensor, p *signature.Param, bare bool) (vm.Ref, error) {
	view, ready, err := t.acquire(e.runtime)
	if err != nil {
		return nil, err
	}
	err = checkTensor(view.Type, view.Shape, p)
	if err == nil && len(ready) == 0 {
		err = view.Buffer.Err() // Otherwise its fence has the first cause.
	}
	if err == nil && p.LimitsElements(view.Type) {
		err = e.checkView(view, ready, p)
	}
	if err != nil {
		view.Release()
		return nil, err
	}
	if !bare && packedOtherwise(view, p) {
		defer view.Release()
		array, err := e.downloadToRepack(view, ready)
		if err != nil {
			return nil, err
		}
		return e.array(array, p)
	}
	e.ready = append(e.ready, ready...)
	return unwrap(view, bare), nil
}

func (e *encoder) fence(f *Fence) (vm.Ref, error) {
	if err := e.runtime.checkFence(f); err != nil {
		return nil, err
	}
	e.host.OpenEnded = true
	e.host.Import(f.pointsOrNil())
	return natives.NewFence(f.pointsOrNil()), nil
}

func (e *encoder) sliceOrNumber(arg any, p *signature.Param) (vm.Ref, error) {
	array, err := arrayFor(e.host.Context, arg, p)
	if err != nil {
		return nil, err
	}
	return e.array(array, p)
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
	ctx, env := e.host.Context, e.host.Env
	if err := a.checkElements(ctx, p); err != nil {
		return nil, err
	}
	session, err := env.Session(ctx, env.Home())
	if err != nil {
		return nil, err
	}
	heap := session.Memory.Heap(env.Placement())
	var view *natives.View
	if p.TakesPacked(element.Type(a.Type), a.Shape) {
		view, err = a.uploadPacked(ctx, heap)
	} else {
		view, err = a.upload(ctx, heap)
	}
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
		list.Append(value, code)
		if value.Ref != nil {
			value.Ref.Release()
		}
	}
	return list, nil
}
