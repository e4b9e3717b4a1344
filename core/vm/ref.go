package vm

import (
	"sync/atomic"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// Ref is an object with a count of references, which many goroutines may change at once.
// Bytecode compares refs with ==, so implement it on a pointer.
type Ref interface {
	// RefType returns the name of the type, with its module's: "hal.buffer", "vm.buffer", "vm.list".
	RefType() string
	Retain()
	Release()
}

// Value is a number or a ref. An i32 or f32 is in the low half of Bits, and the high half is zero. A null ref is nil.
type Value struct {
	Bits uint64
	Ref  Ref
}

const (
	bufferType = "vm.buffer"
	listType   = "vm.list"
)

func retained(ref Ref) Ref {
	if ref != nil {
		ref.Retain()
	}
	return ref
}

// replace stores an owned ref and releases what was there.
func replace(place *Ref, ref Ref) {
	old := *place
	*place = ref
	if old != nil {
		old.Release()
	}
}

// take returns an owned ref from a register, which a move leaves null.
func take(place *Ref, move bool) Ref {
	ref := *place
	if move {
		*place = nil
		return ref
	}
	return retained(ref)
}

func hasType(ref Ref, t *bytecode.Type) bool {
	if _, isBuffer := ref.(*Buffer); isBuffer { // VMVX kernels ask for each binding of each workgroup.
		return t.Ref == bufferType || t.Kind == 0
	}
	return ref == nil || t.Kind == 0 || ref.RefType() == t.Ref
}

func wrongType(ref Ref, want string) error {
	if ref == nil {
		return status.Errorf(status.InvalidArgument, "expected a %s, but the ref is null", want)
	}
	return status.Errorf(status.InvalidArgument, "expected a %s, but the ref is a !%s", want, ref.RefType())
}

// heap counts the bytes of the live buffers and lists that an instance has allocated.
type heap struct {
	limit uint64
	used  atomic.Int64
	// spare is the buffer that was freed last. VMVX kernels allocate one of the same size for each workgroup.
	spare atomic.Pointer[Buffer]
}

const (
	heapLimit          = 1 << 30
	untrustedHeapLimit = 128 << 20
	// objectSize is charged for each buffer or list, so that empty ones are bounded too.
	objectSize   = 128
	largestSpare = 4 << 20
)

func newHeap(code *bytecode.Module) *heap {
	if code.Untrusted {
		return &heap{limit: untrustedHeapLimit}
	}
	return &heap{limit: heapLimit}
}

func (h *heap) charge(size uint64, what string) error {
	if size <= h.limit {
		if h.used.Add(int64(size)) <= int64(h.limit) {
			return nil
		}
		h.refund(size)
	}
	return status.Errorf(status.ResourceExhausted,
		"cannot allocate %d bytes for a %s: the module's buffers and lists hold %d, and their limit is %d",
		size, what, h.used.Load(), h.limit)
}

func (h *heap) refund(size uint64) { h.used.Add(-int64(size)) }

// visit calls see for each ref, and for those in the lists among them. It enters each list once.
func visit(refs []Ref, see func(Ref)) {
	var pending []*List
	seen := map[*List]bool{}
	meet := func(ref Ref) {
		if list, ok := ref.(*List); ok {
			if seen[list] {
				return
			}
			seen[list] = true
			pending = append(pending, list)
		}
		if ref != nil {
			see(ref)
		}
	}
	for _, ref := range refs {
		meet(ref)
	}
	for i := 0; i < len(pending); i++ {
		for _, item := range pending[i].items {
			meet(item.Ref)
		}
	}
}

// markGlobal notes that a global leads to ref, so that changing it counts as storing a global.
// It does not enter a list that is marked already, so that each list is walked once in its life.
func markGlobal(ref Ref) {
	var pending []*List
	mark := func(ref Ref) {
		switch ref := ref.(type) {
		case *Buffer:
			ref.global.Store(true)
		case *List:
			if !ref.global.Swap(true) {
				pending = append(pending, ref)
			}
		}
	}
	mark(ref)
	for i := 0; i < len(pending); i++ {
		for _, item := range pending[i].items {
			mark(item.Ref)
		}
	}
}
