package hostvalue

import (
	"context"
	"fmt"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/status"
)

// conversionStep is how many elements are converted between two looks at a context.
const conversionStep = 512 << 10

// inSteps calls convert for each part of count elements, and stops early if the context ends.
func inSteps(ctx context.Context, count int, convert func(start, end int) error) error {
	for start := 0; start < count; start += conversionStep {
		if err := status.FromContext(ctx); err != nil {
			return fmt.Errorf("%w while converting %d elements", err, count)
		}
		if err := convert(start, min(start+conversionStep, count)); err != nil {
			return err
		}
	}
	return nil
}

// Recode stores count integers of source in target as another type, and fails at the first that is out of its range.
// Both types must be [IsWhole]. The slices may be the same if the types are stored in the same width.
func Recode(target []byte, to element.Type, source []byte, from element.Type, count int) error {
	return recodePart(target, to, source, from, 0, count)
}

// RecodeContext is [Recode], but stops early if the context ends.
func RecodeContext(ctx context.Context, target []byte, to element.Type, source []byte, from element.Type, count int) error {
	return inSteps(ctx, count, func(start, end int) error { return recodePart(target, to, source, from, start, end) })
}

func recodePart(target []byte, to element.Type, source []byte, from element.Type, start, end int) error {
	for i := start; i < end; i++ {
		value := DecodeInteger(from, Load(source, from.StorageBits(), i))
		raw, inRange := value.Encode(to)
		if !inRange {
			least, greatest := Limits(to)
			return status.Errorf(status.InvalidArgument, "element %d is %s, which is outside the range of %s, %s to %d",
				i, value, to, Integer{Negative: true, Magnitude: least}, greatest)
		}
		Store(target, to.StorageBits(), i, raw)
	}
	return nil
}

// Carrier returns the type of whole bytes that holds one element of the integer type t, with t's kind: i8 for i6.
func Carrier(t element.Type) element.Type { return element.Make(element.KindOf(t), 8*CellSize(t)) }

// Widen returns count integers of type t as elements of its [Carrier], with their signs extended.
func Widen(data []byte, t element.Type, count int) []byte {
	wide := make([]byte, count*CellSize(t))
	_ = Recode(wide, Carrier(t), data, t, count) // Every value fits.
	return wide
}

// PackedSize returns the bytes that count booleans take at eight to a byte.
func PackedSize(count int) int { return (count + 7) / 8 }

// PackBooleans turns a byte for each boolean into a bit for each, lowest first.
func PackBooleans(ctx context.Context, booleans []byte) ([]byte, error) {
	packed := make([]byte, PackedSize(len(booleans)))
	return packed, inSteps(ctx, len(booleans), func(start, end int) error {
		for i := start; i < end; i++ {
			if booleans[i] != 0 {
				Store(packed, 1, i, 1)
			}
		}
		return nil
	})
}

// UnpackBooleans is the inverse of [PackBooleans].
func UnpackBooleans(ctx context.Context, packed []byte, count int) ([]byte, error) {
	booleans := make([]byte, count)
	return booleans, inSteps(ctx, count, func(start, end int) error {
		for i := start; i < end; i++ {
			booleans[i] = byte(Load(packed, 1, i))
		}
		return nil
	})
}
