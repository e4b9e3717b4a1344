package vm

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// List is a sequence of values: the type !vm.list. Many goroutines may read one, but none while another changes it.
type List struct {
	items   []item
	element bytecode.Type
	count   atomic.Int32
	global  atomic.Bool
	// heap is set once bytecode has allocated or grown the list. It gets the charged bytes back when the list is freed.
	heap    *heap
	charged uint64
}

type item struct {
	Value
	kind byte
}

// NewList returns an empty list for values of any kind. The caller owns its one reference.
func NewList() *List {
	l := &List{}
	l.count.Store(1)
	return l
}

// RefType returns "vm.list".
func (l *List) RefType() string { return listType }

// Retain adds a reference.
func (l *List) Retain() {
	if l != nil {
		l.count.Add(1)
	}
}

// Release drops a reference, and with the last one releases the elements.
func (l *List) Release() {
	if l == nil || l.count.Add(-1) != 0 {
		return
	}
	// Lists may nest deeper than a stack could follow.
	for dead := []*List{l}; len(dead) > 0; {
		list := dead[len(dead)-1]
		dead = dead[:len(dead)-1]
		for _, item := range list.items {
			if inner, isList := item.Ref.(*List); isList {
				left := inner.count.Add(-1)
				if left == 0 {
					dead = append(dead, inner)
				}
			} else if item.Ref != nil {
				item.Ref.Release()
			}
		}
		list.items = nil
		if list.heap != nil {
			list.heap.refund(list.charged)
		}
	}
}

// Len returns the number of elements.
func (l *List) Len() int {
	if l == nil {
		return 0
	}
	return len(l.items)
}

// At returns a borrowed element and its kind: 'i', 'I', 'f', 'F' or 'r' as in a signature, or 0 if it was never set.
// The kind is also 0 if i is out of range. A list may contain itself.
func (l *List) At(i int) (v Value, kind byte) {
	if i < 0 || i >= l.Len() {
		return Value{}, 0
	}
	return l.items[i].Value, l.items[i].kind
}

// Append adds an element of the given kind, and retains it if it is a ref.
func (l *List) Append(v Value, kind byte) {
	if l == nil {
		return
	}
	if kind != 'r' {
		v.Ref = nil
	}
	retained(v.Ref)
	l.items = append(l.items, item{v, kind})
}

func (h *heap) newList(element *bytecode.Type) (*List, error) {
	if err := h.charge(objectSize, "list"); err != nil {
		return nil, err
	}
	l := NewList()
	l.element = *element
	l.heap = h
	l.charged = objectSize
	return l, nil
}

func (l *List) resize(size int, h *heap) error {
	if size > cap(l.items) {
		if l.heap == nil {
			l.heap = h
		}
		capacity := max(size, cap(l.items)+cap(l.items)/2)
		growth := uint64(capacity-cap(l.items)) * uint64(unsafe.Sizeof(item{}))
		if err := l.heap.charge(growth, "list"); err != nil {
			return err
		}
		l.charged += growth
		l.items = append(make([]item, 0, capacity), l.items...)
	}
	for len(l.items) < size {
		l.items = append(l.items, item{kind: l.element.Kind})
	}
	dropped := l.items[size:]
	l.items = l.items[:size]
	for i := range dropped {
		replace(&dropped[i].Ref, nil)
	}
	return nil
}

func (l *List) item(index uint32) (*item, error) {
	if int(index) >= len(l.items) {
		return nil, status.Errorf(status.OutOfRange, "list index %d is out of bounds: the list has %d elements",
			int32(index), len(l.items))
	}
	return &l.items[index], nil
}

func (l *List) number(index uint32, kind byte) (uint64, error) {
	item, err := l.item(index)
	if err != nil {
		return 0, err
	}
	if item.kind == 0 || item.kind == 'r' {
		return 0, status.Errorf(status.FailedPrecondition, "list element %d is not a number", index)
	}
	return convert(item.Bits, item.kind, kind), nil
}

func (l *List) setNumber(index uint32, bits uint64, kind byte) error {
	item, err := l.item(index)
	if err != nil {
		return err
	}
	if l.element.Kind == 'r' {
		return status.Errorf(status.FailedPrecondition, "a list of %s cannot hold a number", l.element.Text)
	}
	if l.element.Kind != 0 {
		bits = convert(bits, kind, l.element.Kind)
		kind = l.element.Kind
	}
	if l.element.Kind == 'i' { // An i8 or i16 is cut to its width, and its sign is extended.
		unused := 32 - l.element.Bits
		bits = uint64(uint32(int32(bits) << unused >> unused))
	}
	item.Bits = bits
	item.kind = kind
	replace(&item.Ref, nil)
	return nil
}

func (l *List) ref(index uint32) (Ref, error) {
	item, err := l.item(index)
	if err != nil {
		return nil, err
	}
	if item.kind != 0 && item.kind != 'r' {
		return nil, status.Errorf(status.FailedPrecondition, "list element %d is not a ref", index)
	}
	return item.Ref, nil
}

func (l *List) setRef(index uint32, ref Ref) error {
	item, err := l.item(index)
	if err != nil {
		return err
	}
	if l.element.Kind != 0 && l.element.Kind != 'r' {
		return status.Errorf(status.FailedPrecondition, "a list of %s cannot hold a ref", l.element.Text)
	}
	if !hasType(ref, &l.element) {
		return wrongType(ref, l.element.Text)
	}
	if l.global.Load() {
		markGlobal(ref)
	}
	item.Bits = 0
	item.kind = 'r'
	replace(&item.Ref, retained(ref))
	return nil
}

// convert changes a number's width. Between integers and floats it gives zero, as stock IREE does.
func convert(bits uint64, from, to byte) uint64 {
	switch {
	case from == to:
		return bits
	case from == 'i' && to == 'I':
		return uint64(int32(bits))
	case from == 'I' && to == 'i':
		return uint64(uint32(bits))
	case from == 'f' && to == 'F':
		return math.Float64bits(float64(math.Float32frombits(uint32(bits))))
	case from == 'F' && to == 'f':
		return uint64(math.Float32bits(float32(math.Float64frombits(bits))))
	}
	return 0
}
