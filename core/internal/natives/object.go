package natives

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/status"
)

// DenseRowMajor is the only encoding of a view that the compiler uses.
const DenseRowMajor = 1

// Buffer is a hal.buffer. It has no memory type or usage, since core makes every buffer serve every use.
type Buffer struct {
	memory.Range
	refs atomic.Int32
	// booleans is the number of elements of the view of booleans that the buffer was taken from, or 0.
	booleans int
	// quota is set if the buffer is counted in one.
	quota *quota.Quota
}

var (
	buffers = sync.Pool{New: func() any { return new(Buffer) }}
	views   = sync.Pool{New: func() any { return new(View) }}
)

// NewBuffer takes over a reference to the range's block.
func NewBuffer(r memory.Range) *Buffer {
	b := buffers.Get().(*Buffer)
	b.Range = r
	b.booleans = 0
	b.refs.Store(1)
	return b
}

// BufferOver returns a new reference to part of a range. A length of -1 stands for the rest.
func BufferOver(r memory.Range, offset, length int64) (*Buffer, error) {
	part, err := r.Slice(offset, length)
	if err != nil {
		return nil, err
	}
	part.Block.Retain()
	return NewBuffer(part), nil
}

// RefType implements vm.Ref.
func (b *Buffer) RefType() string { return "hal.buffer" }

// Retain implements vm.Ref.
func (b *Buffer) Retain() { b.refs.Add(1) }

// Release implements vm.Ref.
func (b *Buffer) Release() {
	if b.refs.Add(-1) == 0 {
		b.Block.Release()
		b.Block = nil
		b.quota.Refund(bufferSize)
		b.quota = nil
		buffers.Put(b)
	}
}

// View is a hal.buffer_view. Its buffer is exactly as long as its elements.
type View struct {
	Buffer   *Buffer
	Type     element.Type
	Encoding uint32
	Shape    []int
	// Packed is set for booleans that are stored eight to a byte.
	Packed bool

	refs atomic.Int32
	// quota is set if the view is counted in one.
	quota *quota.Quota
}

// NewView returns a view of the start of buffer. It copies shape, and takes its own reference to the memory.
func NewView(buffer *Buffer, t element.Type, shape []int) (*View, error) {
	v := views.Get().(*View)
	*v = View{Buffer: buffer, Type: t, Encoding: DenseRowMajor, Shape: append(v.Shape[:0], shape...)}
	size, err := element.ByteSize(t, v.Shape)
	switch {
	case err != nil:
		return nil, err
	case int64(size) > buffer.Length:
		return nil, status.Errorf(status.OutOfRange, "a %v tensor takes %d bytes, but its buffer has %d", v, size, buffer.Length)
	case int64(size) == buffer.Length:
		buffer.Retain()
	default:
		v.Buffer, _ = BufferOver(buffer.Range, 0, int64(size))
	}
	v.refs.Store(1)
	return v, nil
}

// AllocateView returns a tensor with undefined content. The clock is that of [memory.Heap.Allocate].
func AllocateView(ctx context.Context, heap *memory.Heap, after *sched.Clock, t element.Type, shape []int) (*View, error) {
	if !element.Known(t) {
		return nil, status.Errorf(status.InvalidArgument, "%#x is no element type; use a constant such as core.F32", uint32(t))
	}
	size, err := element.ByteSize(t, shape)
	if err != nil {
		return nil, err
	}
	r, err := heap.Allocate(ctx, int64(size), after)
	if err != nil {
		return nil, err
	}
	buffer := NewBuffer(r)
	defer buffer.Release()
	return NewView(buffer, t, shape)
}

func (v *View) String() string { return element.Describe(v.Type, v.Shape) }

// RefType implements vm.Ref.
func (v *View) RefType() string { return "hal.buffer_view" }

// Retain implements vm.Ref.
func (v *View) Retain() { v.refs.Add(1) }

// Release implements vm.Ref.
func (v *View) Release() {
	if v.refs.Add(-1) == 0 {
		v.Buffer.Release()
		v.Buffer = nil
		v.quota.Refund(v.size())
		v.quota = nil
		views.Put(v)
	}
}

// uncounted makes a vm.Ref of something that the collector alone can look after.
type uncounted struct{}

func (uncounted) Retain() {}

func (uncounted) Release() {}

// Fence is a hal.fence.
type Fence struct {
	uncounted
	points sched.Points
	// pending is set from fence.create until the points are first needed. Most fences of compiled code never need any.
	pending *madeFence
}

// NewFence returns a fence over points that come from outside the module.
func NewFence(points sched.Points) *Fence { return &Fence{points: points} }

// Points returns what the fence stands for. That does not change from here on.
func (f *Fence) Points() sched.Points {
	if f.pending != nil {
		f.pending.makeTimeline()
	}
	return f.points
}

// RefType implements vm.Ref.
func (f *Fence) RefType() string { return "hal.fence" }

// Device is a hal.device.
type Device struct {
	uncounted
	*device.Device
}

// RefType implements vm.Ref.
func (d *Device) RefType() string { return "hal.device" }
