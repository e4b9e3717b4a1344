package core

import (
	"context"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/status"
)

// Tensor is a handle to a tensor on a device. It passes to any module of its runtime without a copy.
//
// The result of an asynchronous call knows when it is ready: reading it, or passing it on, waits for that or reports
// why it failed. If the device's process dies the content is lost, and using it gives [ErrDeviceLost].
type Tensor struct {
	runtime     *Runtime
	elementType element.Type
	shape       []int
	dims        [4]int

	// mu guards the fields below.
	mu    sync.Mutex
	owner *owner // Nil once closed.
	ready sched.Points
	// blank means that the tensor was made as zeros, and that nothing has had its content since.
	blank bool
}

// owner releases its view when the collector takes it along with its tensor. Registering that costs more than the
// rest of a small call's bookkeeping, so owners are reused.
type owner struct{ view *atomic.Pointer[natives.View] }

var owners = sync.Pool{New: func() any {
	o := &owner{view: new(atomic.Pointer[natives.View])}
	runtime.AddCleanup(o, releaseView, o.view)
	return o
}}

func releaseView(slot *atomic.Pointer[natives.View]) {
	if view := slot.Swap(nil); view != nil {
		view.Release()
	}
}

// newTensor takes over the caller's reference to view.
func (r *Runtime) newTensor(view *natives.View, ready sched.Points) *Tensor {
	t := &Tensor{runtime: r, elementType: view.Type, owner: owners.Get().(*owner), ready: ready}
	t.shape = append(t.dims[:0], view.Shape...)
	t.owner.view.Store(view)
	return t
}

// Type returns the type of the elements.
func (t *Tensor) Type() ElementType {
	if t == nil {
		return 0
	}
	return ElementType(t.elementType)
}

// Shape returns the dimensions.
func (t *Tensor) Shape() []int {
	if t == nil {
		return nil
	}
	return slices.Clone(t.shape)
}

// String returns the tensor's type, such as 2x3xf32.
func (t *Tensor) String() string { return element.Describe(element.Type(t.Type()), t.Shape()) }

// Close frees the tensor once no work uses it. The collector does the same, later, for one that is never closed.
// Closing twice, or closing nil, does nothing.
func (t *Tensor) Close() {
	if t == nil {
		return
	}
	t.mu.Lock()
	o := t.owner
	t.owner = nil
	t.mu.Unlock()
	if o != nil {
		releaseView(o.view)
		owners.Put(o)
	}
}

// Download returns a copy of the tensor, whatever its element type.
func (t *Tensor) Download(ctx context.Context) (Array, error) {
	var array Array
	err := t.access(ctx, func(view *natives.View) error {
		data, err := view.Download(ctx)
		array = Array{Type: t.Type(), Shape: t.Shape(), Data: data}
		return err
	})
	if err != nil {
		return Array{}, err
	}
	return array, nil
}

// Read returns a copy of t's elements. Integers may be read with either sign, and elements of a type that Go lacks,
// such as f16, as the unsigned integers of their bits. An integer such as i6 or i24 is read as an int8 or an int32.
func Read[T Element](ctx context.Context, t *Tensor) ([]T, error) {
	var values []T
	err := t.access(ctx, func(view *natives.View) (err error) {
		if err := checkElement[T](view.Type); err != nil {
			return err
		}
		if needsStaging[T](view) {
			values, err = readStaged[T](ctx, view)
			return err
		}
		values = make([]T, view.Buffer.Length/int64(reflect.TypeFor[T]().Size()))
		return view.Buffer.Read(ctx, bytesOf(values))
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// Write replaces all of t's elements. No call that uses t may be under way.
func Write[T Element](ctx context.Context, t *Tensor, values []T) error {
	return t.access(ctx, func(view *natives.View) error {
		if err := checkElement[T](view.Type); err != nil {
			return err
		}
		if needsStaging[T](view) {
			return writeStaged(ctx, view, values)
		}
		data := bytesOf(values)
		if int64(len(data)) != view.Buffer.Length {
			return invalid("a %v tensor takes %d bytes, but %d values of %d bytes in all were given",
				t, view.Buffer.Length, len(values), len(data))
		}
		return view.Buffer.Write(ctx, data)
	})
}

// View lends t's elements to look, without a copy if the device works on host memory or imports it.
// The slice must not be changed, or kept after look returns. If View then fails, discard what look saw.
func View[T Element](ctx context.Context, t *Tensor, look func([]T)) error {
	return lend(ctx, t, false, look)
}

// Update is [View] for changing the elements in place. No call that uses t may be under way.
// In memory that the host cannot map, that takes a download and an upload, but only the upload straight after [Device.NewTensor].
func Update[T Element](ctx context.Context, t *Tensor, change func([]T)) error {
	return lend(ctx, t, true, change)
}

func lend[T Element](ctx context.Context, t *Tensor, write bool, use func([]T)) error {
	if use == nil {
		return public(invalid("the function that is to be lent the tensor is nil"))
	}
	blank := write && t.isBlank()
	return t.access(ctx, func(view *natives.View) error {
		if err := checkElement[T](view.Type); err != nil {
			return err
		}
		if blank && view.Buffer.Host() == nil {
			return lendZeros(ctx, view, use)
		}
		if needsStaging[T](view) {
			return lendStaged(ctx, view, write, use)
		}
		return view.Buffer.Lend(ctx, write, func(data []byte) { use(elementsOf[T](data)) })
	})
}

// lendZeros changes a blank tensor in a device's own memory, with no need to download it first.
func lendZeros[T Element](ctx context.Context, view *natives.View, change func([]T)) error {
	if err := view.Buffer.CheckWritable(); err != nil {
		return err
	}
	if needsStaging[T](view) {
		values := make([]T, view.Count())
		change(values)
		return writeStaged(ctx, view, values)
	}
	data := make([]byte, view.Buffer.Length)
	change(elementsOf[T](data))
	return view.Buffer.Write(ctx, data)
}

func (t *Tensor) isBlank() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.blank
}

// access runs use on the tensor's content once that is ready.
func (t *Tensor) access(ctx context.Context, use func(*natives.View) error) error {
	if err := checkContext(ctx); err != nil {
		return err
	}
	if t == nil {
		return public(invalid("the tensor is nil"))
	}
	view, ready, err := t.acquire(t.runtime)
	if err != nil {
		return public(err)
	}
	defer view.Release()
	if err := t.runtime.set.Scheduler.Wait(ctx, ready); err != nil {
		return public(err)
	}
	return public(use(view))
}

// acquire returns a new reference to the content, and the points at which that is ready.
func (t *Tensor) acquire(r *Runtime) (*natives.View, sched.Points, error) {
	if t == nil || t.runtime == nil {
		return nil, nil, invalid("the tensor is nil, or was not made by a device or a call")
	}
	if t.runtime != r {
		return nil, nil, invalid("the %v tensor belongs to another runtime; pass what its Download returns", t)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.owner == nil {
		return nil, nil, status.Errorf(status.FailedPrecondition, "the %v tensor is closed", t)
	}
	t.blank = false
	view := t.owner.view.Load()
	view.Retain()
	return view, t.ready, nil
}

func (t *Tensor) setReady(ready sched.Points) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ready = ready
}
