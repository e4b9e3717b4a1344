package hostvalue

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/ireerun/ireerun/internal/element"
)

// Integer is any value of an int64 or a uint64.
type Integer struct {
	Negative  bool
	Magnitude uint64
}

// IsWhole reports whether t is an integer or boolean type that has a decimal spelling.
func IsWhole(t element.Type) bool { return element.IsInteger(t) && t.Bits() > 0 && t.Bits() <= 64 }

// IsNumber reports whether the elements of t can be read as numbers.
func IsNumber(t element.Type) bool { return IsWhole(t) || IsFloat(t) }

// DecodeInteger reads a signless integer as signed, as IREE's tools print it. It ignores bits beyond t's width.
func DecodeInteger(t element.Type, raw uint64) Integer {
	spare := 64 - t.Bits()
	if kind := element.KindOf(t); kind == element.Unsigned || kind == element.Boolean {
		return Integer{Magnitude: raw << spare >> spare}
	}
	value := int64(raw<<spare) >> spare
	if value < 0 {
		return Integer{true, -uint64(value)}
	}
	return Integer{Magnitude: uint64(value)}
}

// Limits returns the magnitudes of t's least and greatest values. A signless type takes both readings of its bits.
func Limits(t element.Type) (least, greatest uint64) {
	half := uint64(1) << (t.Bits() - 1)
	switch element.KindOf(t) {
	case element.Boolean:
		return 0, 1
	case element.Unsigned:
		return 0, 2*half - 1
	case element.Signed:
		return half, half - 1
	}
	return half, 2*half - 1
}

// Encode returns the bits of n as an element of type t, and whether t has room for it.
func (n Integer) Encode(t element.Type) (raw uint64, inRange bool) {
	least, greatest := Limits(t)
	if n.Negative {
		return -n.Magnitude & (1<<t.Bits() - 1), n.Magnitude <= least
	}
	return n.Magnitude, n.Magnitude <= greatest
}

func (n Integer) float() float64 {
	if n.Negative {
		return -float64(n.Magnitude)
	}
	return float64(n.Magnitude)
}

func (n Integer) String() string {
	if n.Negative && n.Magnitude != 0 {
		return "-" + strconv.FormatUint(n.Magnitude, 10)
	}
	return strconv.FormatUint(n.Magnitude, 10)
}

// IntegerOf reports false if value is not a whole number that 64 bits hold.
func IntegerOf(value float64) (Integer, bool) {
	if value != math.Trunc(value) || math.Abs(value) >= 1<<64 {
		return Integer{}, false
	}
	return Integer{value < 0, uint64(math.Abs(value))}, true
}

// decodeNumber returns the value of an element of any type for which [IsNumber] holds, rounded if need be.
func decodeNumber(t element.Type, raw uint64) float64 {
	if IsFloat(t) {
		return decodeFloat(t, raw)
	}
	return DecodeInteger(t, raw).float()
}

// Convert turns an element of one numeric type into another, and reports whether its value is exactly the same.
func Convert(raw uint64, from, to element.Type) (uint64, bool) {
	whole := DecodeInteger(from, raw)
	isExact := true
	value := decodeNumber(from, raw)
	if IsFloat(from) {
		whole, isExact = IntegerOf(value)
	}
	if IsWhole(to) {
		converted, inRange := whole.Encode(to)
		// A signless type has room for 200 in 8 bits, but a kernel may well read it back as -56.
		return converted, isExact && inRange && DecodeInteger(to, converted) == whole
	}
	converted, inRange := EncodeFloat(to, value)
	back := decodeFloat(to, converted)
	if IsFloat(from) {
		return converted, inRange && (back == value || math.IsNaN(value))
	}
	wholeBack, _ := IntegerOf(back)
	return converted, inRange && wholeBack == whole
}

// formatG spells value as C's %g does.
func formatG(value float64) string {
	sign := ""
	if math.Signbit(value) {
		sign = "-"
	}
	switch {
	case math.IsNaN(value):
		return sign + "nan"
	case math.IsInf(value, 0):
		return sign + "inf"
	}
	return strconv.FormatFloat(value, 'g', 6, 64)
}

// formatElement spells element i as IREE's tools do: floats by C's %G, and what has no decimal form as hexadecimal bytes.
func formatElement(data []byte, t element.Type, i int) string {
	switch {
	case IsFloat(t):
		return strings.ToUpper(formatG(decodeFloat(t, Load(data, t.Bits(), i))))
	case IsWhole(t) && t != element.Bool:
		return DecodeInteger(t, Load(data, t.StorageBits(), i)).String()
	}
	return fmt.Sprintf("%X", cell(data, t, i)[:HexSize(t)])
}

// FormatExactly spells element i with all the digits that tell it from its neighbours.
func FormatExactly(data []byte, t element.Type, i int) string {
	switch {
	case t == element.F64:
		return strconv.FormatFloat(decodeFloat(t, Load(data, 64, i)), 'g', -1, 64)
	case IsFloat(t):
		return strconv.FormatFloat(decodeFloat(t, Load(data, t.Bits(), i)), 'g', -1, 32)
	case t == element.C64 || t == element.C128:
		part := PartOf(t)
		value := complex(decodeFloat(part, Load(data, part.Bits(), 2*i)), decodeFloat(part, Load(data, part.Bits(), 2*i+1)))
		return strings.Trim(strconv.FormatComplex(value, 'g', -1, t.Bits()), "()")
	}
	return formatElement(data, t, i)
}

// PartOf returns the type of the real and imaginary parts of a complex type.
func PartOf(t element.Type) element.Type { return element.Make(element.Float, t.Bits()/2) }
