package tensor

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
)

// operands hands out a dispatch's constants and bindings in order, and keeps the first fault that it finds in them.
type operands struct {
	constants []uint32
	bindings  [][]byte
	workers   int
	err       error
}

func (o *operands) require(holds bool, format string, args ...any) {
	if !holds && o.err == nil {
		o.err = hal.Errorf(hal.InvalidArgument, format, args...)
	}
}

// ready reports whether all the operands have been read and are sound, and the result has any elements.
func (o *operands) ready(resultElements int) bool {
	o.require(len(o.constants) == 0, "the dispatch has more constants than its kernel takes")
	o.require(len(o.bindings) == 0, "the dispatch has more bindings than its kernel takes")
	return o.err == nil && resultElements > 0
}

func (o *operands) word() uint32 {
	if len(o.constants) == 0 {
		o.require(false, "the dispatch has fewer constants than its kernel takes")
		return 0
	}
	word := o.constants[0]
	o.constants = o.constants[1:]
	return word
}

func (o *operands) float() float32 { return math.Float32frombits(o.word()) }

func (o *operands) flag() bool { return o.word() != 0 }

// size is below 2^31, so the sum of two products of sizes does not overflow.
func (o *operands) size(name string) int {
	word := o.word()
	if word > math.MaxInt32 {
		o.require(false, "its %s is %d, and the most is %d", name, word, math.MaxInt32)
		return 0
	}
	return int(word)
}

// positive is 1 or more, also after a fault.
func (o *operands) positive(name string) int {
	size := o.size(name)
	if size == 0 {
		o.require(false, "its %s is 0", name)
	}
	return max(size, 1)
}

// take returns the next binding, which must hold as many elements as the product of the sizes.
func take[T any](o *operands, name string, sizes ...int) []T {
	if len(o.bindings) == 0 {
		o.require(false, "the dispatch has no binding for its %s", name)
		return nil
	}
	binding := o.bindings[0]
	o.bindings = o.bindings[1:]
	count, elementBytes := times(sizes...), int(unsafe.Sizeof(*new(T)))
	switch {
	case o.err != nil || count == 0:
		return nil
	case count > len(binding)/elementBytes:
		o.err = hal.Errorf(hal.OutOfRange, "its %s needs %d bytes, but its binding has %d", name, times(count, elementBytes), len(binding))
		return nil
	case addressOf(binding, 0)%uintptr(elementBytes) != 0:
		o.require(false, "the binding of its %s is not aligned to %d bytes", name, elementBytes)
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&binding[0])), count)
}

// tooMany is more than any binding holds. Several of it can be added.
const tooMany = math.MaxInt >> 4

// times multiplies, up to tooMany.
func times(sizes ...int) int {
	product := uint64(1)
	for _, size := range sizes {
		high, low := bits.Mul64(product, uint64(size))
		product = min(low, tooMany)
		if high != 0 {
			product = tooMany
		}
	}
	return int(product)
}
