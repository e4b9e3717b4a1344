package vm

import (
	"context"
	"io"
	"unsafe"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// Thread is a stack on which calls run, for one goroutine at a time. The zero value is ready.
// It keeps its memory between calls, so that a warm call allocates nothing.
type Thread struct {
	// Context, if not nil, stops a call soon after it ends. Natives that block should watch it too.
	Context context.Context
	// Host is for the caller to reach its own state from natives.
	Host any
	// Trace, if not nil, gets a line for each instruction, in the layout of IREE's --trace_execution.
	Trace io.Writer
	// StoredGlobal is set when bytecode stores a global, or changes a list or buffer in one. Only the caller clears it.
	StoredGlobal bool

	// frames beyond the length, up to the capacity, are kept for reuse together with their registers.
	frames    []*frame
	stackSize int
	fuel      int
	views     []bytecode.View
}

const (
	maxDepth     = 10_000
	maxStackSize = 32 << 20
	// Frames deeper than this give up their memory on return.
	keptDepth = 16

	// The context is polled when the fuel runs out. A backward jump costs as much as the instructions that it spans,
	// and each entry of a list of registers as much as an instruction.
	maxFuel  = 1 << 16
	callFuel = maxFuel / 32
)

// frame is a function's activation.
type frame struct {
	instance *Instance
	code     *bytecode.Function
	pc       int
	inNative bool

	slots  slots
	words  []uint64 // The memory of slots.
	refs   []Ref
	values []Value // The arguments and results of the call that the function is making.
}

// slots is the bank of numbers. The verifier has checked every index, and the alignment of wide ones.
type slots struct{ base unsafe.Pointer }

func (s slots) at(i uint16) unsafe.Pointer { return unsafe.Add(s.base, uintptr(i)*4) }
func (s slots) u32(i uint16) *uint32       { return (*uint32)(s.at(i)) }
func (s slots) i32(i uint16) *int32        { return (*int32)(s.at(i)) }
func (s slots) f32(i uint16) *float32      { return (*float32)(s.at(i)) }
func (s slots) u64(i uint16) *uint64       { return (*uint64)(s.at(i)) }
func (s slots) i64(i uint16) *int64        { return (*int64)(s.at(i)) }
func (s slots) f64(i uint16) *float64      { return (*float64)(s.at(i)) }

// get returns an operand's value. A ref is borrowed.
func (f *frame) get(o bytecode.Operand) Value {
	switch o.Class {
	case bytecode.Narrow:
		return Value{Bits: uint64(*f.slots.u32(o.Index))}
	case bytecode.Wide:
		return Value{Bits: *f.slots.u64(o.Index)}
	case bytecode.Ref:
		return Value{Ref: f.refs[o.Index]}
	}
	return Value{Bits: uint64(o.Index)}
}

// set stores a value. The register takes over a ref.
func (f *frame) set(o bytecode.Operand, v Value) {
	switch o.Class {
	case bytecode.Narrow:
		*f.slots.u32(o.Index) = uint32(v.Bits)
	case bytecode.Wide:
		*f.slots.u64(o.Index) = v.Bits
	default:
		replace(&f.refs[o.Index], v.Ref)
	}
}

func frameSize(code *bytecode.Function) int {
	return 4*code.Slots + code.Refs*int(unsafe.Sizeof(Ref(nil))) + code.Values*int(unsafe.Sizeof(Value{}))
}

// sized returns n elements, reusing all if it can.
func sized[T any](all []T, n int) []T {
	if n > cap(all) {
		return make([]T, n)
	}
	return all[:n]
}

func (t *Thread) top() *frame { return t.frames[len(t.frames)-1] }

func (t *Thread) push(inst *Instance, code *bytecode.Function) error {
	depth := len(t.frames)
	size := t.stackSize + frameSize(code)
	if depth == maxDepth || size > maxStackSize {
		return status.Errorf(status.ResourceExhausted,
			"VM stack overflow: %d nested calls hold %d bytes of registers, and the limits are %d calls and %d bytes",
			depth, t.stackSize, maxDepth, maxStackSize)
	}
	if depth == cap(t.frames) {
		t.frames = append(t.frames, nil)
	}
	t.frames = t.frames[:depth+1]
	t.stackSize = size
	if t.frames[depth] == nil {
		t.frames[depth] = &frame{}
	}
	f := t.frames[depth]
	// This runs for each VMVX workgroup, and assigning a whole frame is measurably slower.
	f.instance = inst
	f.code = code
	f.pc = 0
	f.inNative = false
	f.words = sized(f.words, code.Slots/2)
	f.refs = sized(f.refs, code.Refs)
	f.values = sized(f.values, code.Values)
	f.slots.base = unsafe.Pointer(unsafe.SliceData(f.words))
	clear(f.words)
	return nil
}

func (t *Thread) pop() {
	f := t.top()
	depth := len(t.frames) - 1
	if depth >= keptDepth {
		t.frames[depth] = nil
	}
	t.frames = t.frames[:depth]
	t.stackSize -= frameSize(f.code)
	for i, ref := range f.refs {
		if ref != nil {
			f.refs[i] = nil
			ref.Release()
		}
	}
	clear(f.values)
	f.instance = nil
	f.code = nil
}

// spend uses up fuel, and polls the context if none is left.
func (t *Thread) spend(fuel int) error {
	t.fuel -= fuel
	if t.fuel < 0 {
		return t.poll()
	}
	return nil
}

// poll renews the fuel, and returns the context's error. It stays out of line, so that spend is small enough to inline.
//
//go:noinline
func (t *Thread) poll() error {
	t.fuel = maxFuel
	if t.Context == nil {
		return nil
	}
	return status.FromContext(t.Context)
}
