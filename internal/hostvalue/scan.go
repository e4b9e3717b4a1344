package hostvalue

import (
	"context"
	"fmt"
	"math"
	"unsafe"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/status"
)

// Run is the integers from First to First+Span. The sum wraps, so one comparison tests an integer of either sign.
type Run struct {
	First, Span uint64
	Empty       bool
}

// FirstOutside returns the position of the first of count integers that is not in run, or -1. t must be [IsWhole].
func FirstOutside(ctx context.Context, data []byte, t element.Type, count int, run Run) (int, error) {
	if run.Empty && count > 0 {
		return 0, nil
	}
	for start := 0; start < count; start += conversionStep {
		if err := status.FromContext(ctx); err != nil {
			return 0, fmt.Errorf("%w while checking %d elements", err, count)
		}
		if i := scanPart(data, t, start, min(start+conversionStep, count), run); i >= 0 {
			return i, nil
		}
	}
	return -1, nil
}

func scanPart(data []byte, t element.Type, start, end int, run Run) int {
	switch t.Bits() {
	case 8:
		return scanWords[uint8](data, start, end, run)
	case 16:
		return scanWords[uint16](data, start, end, run)
	case 32:
		return scanWords[uint32](data, start, end, run)
	case 64:
		return scanWords[uint64](data, start, end, run)
	}
	mask := uint64(math.MaxUint64) >> (64 - t.Bits())
	for i := start; i < end; i++ {
		if (Load(data, t.StorageBits(), i)-run.First)&mask > run.Span {
			return i
		}
	}
	return -1
}

func scanWords[T uint8 | uint16 | uint32 | uint64](data []byte, start, end int, run Run) int {
	first, span := T(run.First), T(run.Span)
	words := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(first)))
	for i, word := range words[start:end] {
		if word-first > span {
			return start + i
		}
	}
	return -1
}
