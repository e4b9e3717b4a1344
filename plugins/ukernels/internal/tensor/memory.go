package tensor

import (
	"math"
	"unsafe"
)

const (
	floatBytes = 4
	// A word is a float, or four bytes that are multiplied together.
	wordBytes    = 4
	addressBytes = 8
	cacheLine    = 64
	// vectorFloats is the widest vector. Packed weights and biases are padded to a multiple of it.
	vectorFloats = 16
)

// addressOf is for the loops. A slice that they are given so must not be on a stack, which can move.
func addressOf[T any](slice []T, index int) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(slice))) + uintptr(index)*unsafe.Sizeof(*new(T))
}

// layout divides a part's scratch memory.
type layout struct{ size int }

// region is a slice within scratch memory.
type region[T any] struct{ offset, count int }

func reserve[T any](l *layout, count int) region[T] {
	r := region[T]{offset: l.size, count: count}
	l.size = min(l.size+roundUp(times(count, int(unsafe.Sizeof(*new(T)))), cacheLine), tooMany)
	return r
}

func (r region[T]) in(scratch []byte) []T {
	if r.count == 0 {
		return nil
	}
	bytes := scratch[r.offset : r.offset+r.count*int(unsafe.Sizeof(*new(T)))]
	return unsafe.Slice((*T)(unsafe.Pointer(&bytes[0])), r.count)
}

func fillBytes(words []float32, value uint8) {
	word := math.Float32frombits(uint32(value) * 0x01010101)
	for i := range words {
		words[i] = word
	}
}

// fillTable lists addresses that lie stride bytes apart.
func fillTable(table []uintptr, first uintptr, stride int) {
	for i := range table {
		table[i] = first
		first += uintptr(stride)
	}
}
