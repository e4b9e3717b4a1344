package core

import (
	"math"
	"slices"

	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/program"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/status"
)

// maxListItems bounds the items of a call's results, since lists that share lists can stand for very many.
const maxListItems = 1 << 24

// maxSandboxedResults bounds the bytes of the Go values that an untrusted module can make of a few refs.
const maxSandboxedResults = 256 << 20

// decoder turns the VM's values, which it borrows, into Go's.
type decoder struct {
	runtime *Runtime
	host    *natives.Host
	ready   sched.Points
	items   int
	size    int64
}

func (r *Runtime) results(call *program.Invocation) (Results, error) {
	d := decoder{runtime: r, host: call.Host(), ready: call.Ready()}
	results := make(Results, len(call.Results))
	for i, value := range call.Results {
		var scalar element.Type
		if p := &call.Signature.Outputs[i]; p.Kind == signature.Scalar {
			scalar = p.Type
		}
		if view, ok := value.Ref.(*natives.View); ok && isLonePackedBoolean(view, &call.Signature.Outputs[i]) {
			results[i] = r.newTensor(natives.NewPackedView(view.Buffer, view.Shape), d.ready)
			continue
		}
		var err error
		if view, ok := value.Ref.(*natives.View); ok && call.Signature.Outputs[i].Sign != 0 {
			results[i], err = d.withSign(view, &call.Signature.Outputs[i])
		} else {
			results[i], err = d.decode(value, scalar, 0)
		}
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

// withSign gives a result its declared sign. It makes another view, since this one may be an argument or a global.
func (d *decoder) withSign(view *natives.View, p *signature.Param) (any, error) {
	t := p.WithSign(view.Type)
	if t == view.Type {
		return d.decode(vm.Value{Ref: view}, 0, 0)
	}
	relabelled, err := natives.NewView(view.Buffer, t, view.Shape)
	if err != nil {
		return nil, err
	}
	relabelled.Encoding = view.Encoding
	return d.runtime.newTensor(relabelled, d.ready), nil
}

// decode reads a number of the type scalar, or a reference if that is 0. Even a failure's value must be closed.
func (d *decoder) decode(v vm.Value, scalar element.Type, depth int) (any, error) {
	switch scalar {
	case element.I32:
		return int32(v.Bits), nil
	case element.I64:
		return int64(v.Bits), nil
	case element.F32:
		return math.Float32frombits(uint32(v.Bits)), nil
	case element.F64:
		return math.Float64frombits(v.Bits), nil
	}
	if err := d.count(v.Ref); err != nil {
		return nil, err
	}
	switch ref := v.Ref.(type) {
	case nil:
		return nil, nil
	case *natives.View:
		ref.Retain()
		return d.runtime.newTensor(ref, d.ready), nil
	case *natives.Buffer:
		view, err := natives.NewView(ref, element.I8, []int{int(ref.Length)})
		if err != nil {
			return nil, err
		}
		return Buffer{d.runtime.newTensor(view, d.ready)}, nil
	case *natives.Fence:
		return d.fence(ref.Points()), nil
	case *vm.Buffer:
		data, err := ref.Bytes()
		return Bytes(slices.Clone(data)), err
	case *vm.List:
		return d.list(ref, depth)
	}
	return Opaque{Type: v.Ref.RefType()}, nil
}

// count adds about what the Go value of ref takes, and fails if that is too much for a sandboxed runtime.
func (d *decoder) count(ref vm.Ref) error {
	const objectSize, itemSize, pointSize = 256, 32, 128
	if ref == nil || !d.runtime.set.Sandboxed {
		return nil
	}
	d.size += objectSize
	switch ref := ref.(type) {
	case *natives.View:
		d.size += 8 * int64(len(ref.Shape))
	case *natives.Fence:
		d.size += pointSize * int64(len(ref.Points()))
	case *vm.Buffer:
		d.size += ref.Len()
	case *vm.List:
		d.size += itemSize * int64(ref.Len())
	}
	if d.size > maxSandboxedResults {
		return status.Errorf(status.ResourceExhausted,
			"the module's values take more than %d MiB as Go values, which is the limit in a sandbox", maxSandboxedResults>>20)
	}
	return nil
}

func (d *decoder) fence(points sched.Points) *Fence {
	d.host.FenceEscaped = true
	fence := &Fence{runtime: d.runtime, points: points}
	for _, p := range points {
		if p.Semaphore.Expose() {
			fence.holds = append(fence.holds, d.runtime.adopt(p.Semaphore))
		}
	}
	return fence
}

func (d *decoder) list(list *vm.List, depth int) (any, error) {
	d.items += list.Len()
	if depth >= maxListDepth || d.items > maxListItems {
		return nil, status.Errorf(status.ResourceExhausted, "the result has lists that are nested more than %d deep, or hold more than %d items",
			maxListDepth, maxListItems)
	}
	items := make([]any, list.Len())
	for i := range items {
		value, code := list.At(i)
		var err error
		items[i], err = d.decode(value, signature.ScalarType(code), depth+1)
		if err != nil {
			return items, err
		}
	}
	return items, nil
}
