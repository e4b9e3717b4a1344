// Package element describes tensor elements and shapes as IREE encodes and spells them.
package element

import (
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/ireerun/ireerun/internal/status"
)

// Type is an element's kind in the top byte and its width in bits in the lowest.
type Type uint32

// Kind is how an element's bits are read.
type Kind uint8

// The kinds, with IREE's numbers.
const (
	Opaque     Kind = 0x00
	Signless   Kind = 0x10
	Signed     Kind = 0x11
	Unsigned   Kind = 0x12
	Boolean    Kind = 0x13
	Float      Kind = 0x21
	BrainFloat Kind = 0x22
	Complex    Kind = 0x23

	// The kinds from Complex up to this one are left to the small floats, of which each release adds some.
	lastFloatKind Kind = 0x2F
)

// The types that have names of their own. A Bool takes a whole byte.
const (
	Bool       Type = 0x13000008
	I8         Type = 0x10000008
	I16        Type = 0x10000010
	I32        Type = 0x10000020
	I64        Type = 0x10000040
	U8         Type = 0x12000008
	U16        Type = 0x12000010
	U32        Type = 0x12000020
	U64        Type = 0x12000040
	F16        Type = 0x21000010
	F32        Type = 0x21000020
	F64        Type = 0x21000040
	BF16       Type = 0x22000010
	C64        Type = 0x23000040
	C128       Type = 0x23000080
	F8E5M2     Type = 0x24000008
	F8E4M3FN   Type = 0x25000008
	F8E5M2FNUZ Type = 0x26000008
	F8E4M3FNUZ Type = 0x27000008
	F8E8M0FNU  Type = 0x28000008
)

// MaxRank is the most dimensions that a tensor may have.
const MaxRank = 128

// Dynamic stands in a shape for a dimension that is known only at run time.
const Dynamic = -1

var (
	wholeNames = map[Type]string{
		Bool: "i1", F8E5M2: "f8E5M2", F8E4M3FN: "f8E4M3FN", F8E5M2FNUZ: "f8E5M2FNUZ",
		F8E4M3FNUZ: "f8E4M3FNUZ", F8E8M0FNU: "f8E8M0FNU",
	}
	prefixes = map[Kind]string{
		Opaque: "*", Signless: "i", Signed: "si", Unsigned: "ui", Float: "f", BrainFloat: "bf", Complex: "cf",
	}
)

// Make returns the type of the given kind and width.
func Make(kind Kind, width int) Type { return Type(kind)<<24 | Type(width&0xFF) }

// KindOf returns how t's bits are read.
func KindOf(t Type) Kind { return Kind(t >> 24) }

// Known reports whether t is a type that IREE has a number for.
func Known(t Type) bool {
	kind := KindOf(t)
	if t.Bits() == 0 || t != Make(kind, t.Bits()) {
		return false
	}
	isInteger := kind >= Signless && kind <= Boolean
	isFloat := kind >= Float && kind <= lastFloatKind
	return kind == Opaque || isInteger || isFloat
}

// Bits returns the width of one element.
func (t Type) Bits() int { return int(t & 0xFF) }

// StorageBits returns the bits that one element takes in a tensor. The compiler packs integers of 1, 2 and 4 bits, and
// gives any other integer a number of bytes that is a power of two: one for an i6, and four for an i24.
func (t Type) StorageBits() int {
	width := t.Bits()
	isPowerOfTwo := width&(width-1) == 0
	if isPowerOfTwo || !IsInteger(t) {
		return width
	}
	return max(1<<bits.Len(uint(width)), 8)
}

// IsPadded reports whether t is an integer that is stored in more bits than it has. The spare bits mean nothing.
func IsPadded(t Type) bool { return t.StorageBits() != t.Bits() }

// IsInteger reports whether t is a signless, signed or unsigned integer, or a boolean.
func IsInteger(t Type) bool { return KindOf(t)&0xF0 == Signless }

// String spells t as IREE's tools do: f32, si8, i1.
func (t Type) String() string {
	if name, ok := wholeNames[t]; ok {
		return name
	}
	prefix, ok := prefixes[KindOf(t)]
	if !ok {
		prefix = "?"
	}
	return prefix + strconv.Itoa(t.Bits())
}

// Parse is the inverse of [Type.String].
func Parse(name string) (Type, bool) {
	for t, whole := range wholeNames {
		if name == whole {
			return t, true
		}
	}
	for kind, prefix := range prefixes {
		if digits, ok := strings.CutPrefix(name, prefix); ok {
			if width, err := strconv.ParseUint(digits, 10, 8); err == nil && width > 0 {
				return Make(kind, int(width)), true
			}
		}
	}
	return 0, false
}

// Fits reports whether a module that expects want accepts got: it ignores an integer's sign, and opaque takes anything.
func Fits(got, want Type) bool {
	if got == want || KindOf(want) == Opaque {
		return true
	}
	return IsInteger(got) && IsInteger(want) && got.Bits() == want.Bits()
}

// ByteSize returns the size of a dense tensor, whose elements take [Type.StorageBits] each.
func ByteSize(t Type, shape []int) (int, error) {
	if len(shape) > MaxRank {
		return 0, status.Errorf(status.InvalidArgument, "a tensor has %d dimensions; the limit is %d", len(shape), MaxRank)
	}
	total := uint64(t.StorageBits())
	empty := false
	overflow := false
	for _, dim := range shape {
		if dim < 0 {
			// The copy lets a caller's shape stay on its stack.
			return 0, status.Errorf(status.InvalidArgument, "shape %v has a negative dimension", slices.Clone(shape))
		}
		high, low := bits.Mul64(total, uint64(dim))
		total = low
		empty = empty || dim == 0
		overflow = overflow || high != 0
	}
	if !empty && (overflow || total > math.MaxInt64) {
		return 0, status.Errorf(status.OutOfRange, "the size of a %s tensor overflows 64 bits", Describe(t, shape))
	}
	return int((total + 7) / 8), nil
}

// Describe spells a tensor's type as IREE's tools do: 2x3xf32, or ?x3xf32 with a [Dynamic] dimension.
func Describe(t Type, shape []int) string {
	var text strings.Builder
	for _, dim := range shape {
		if dim == Dynamic {
			text.WriteByte('?')
		} else {
			text.WriteString(strconv.Itoa(dim))
		}
		text.WriteByte('x')
	}
	return text.String() + t.String()
}
