package hostvalue

import (
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/status"
)

// Recode stores count integers of source in target as another type, and fails at the first that is out of its range.
// Both types must be [IsWhole]. The slices may be the same if the types are stored in the same width.
func Recode(target []byte, to element.Type, source []byte, from element.Type, count int) error {
	for i := range count {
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
func PackBooleans(booleans []byte) []byte {
	packed := make([]byte, PackedSize(len(booleans)))
	for i, value := range booleans {
		if value != 0 {
			Store(packed, 1, i, 1)
		}
	}
	return packed
}

// UnpackBooleans is the inverse of [PackBooleans].
func UnpackBooleans(packed []byte, count int) []byte {
	booleans := make([]byte, count)
	for i := range booleans {
		booleans[i] = byte(Load(packed, 1, i))
	}
	return booleans
}
