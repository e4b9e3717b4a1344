package hostvalue

import (
	"math"

	"github.com/ireerun/ireerun/internal/element"
)

// specials is how a float format spends its patterns on what is not a finite number.
type specials uint8

const (
	ieee            specials = iota // The top exponent is infinity or NaN.
	nanAllOnes                      // No infinity; NaN has every exponent and fraction bit set.
	nanNegativeZero                 // No infinity and one zero; NaN has only the sign bit set.
	exponentOnly                    // No sign, zero or infinity; NaN has every bit set.
)

// minifloat is a float format narrower than 32 bits.
type minifloat struct {
	exponentBits, fractionBits, bias int
	specials                         specials
}

func minifloatOf(t element.Type) (minifloat, bool) {
	switch t {
	case element.F16:
		return minifloat{5, 10, 15, ieee}, true
	case element.BF16:
		return minifloat{8, 7, 127, ieee}, true
	case element.F8E5M2:
		return minifloat{5, 2, 15, ieee}, true
	case element.F8E4M3FN:
		return minifloat{4, 3, 7, nanAllOnes}, true
	case element.F8E5M2FNUZ:
		return minifloat{5, 2, 16, nanNegativeZero}, true
	case element.F8E4M3FNUZ:
		return minifloat{4, 3, 8, nanNegativeZero}, true
	case element.F8E8M0FNU:
		return minifloat{8, 0, 127, exponentOnly}, true
	}
	return minifloat{}, false
}

func (f minifloat) signBit() uint64 { return 1 << (f.exponentBits + f.fractionBits) }

// largest returns the pattern of the largest finite number.
func (f minifloat) largest() uint64 {
	switch f.specials {
	case ieee:
		return f.signBit() - 1<<f.fractionBits - 1
	case nanNegativeZero:
		return f.signBit() - 1
	}
	return f.signBit() - 2
}

func (f minifloat) decode(raw uint64) float64 {
	magnitude := raw &^ f.signBit()
	exponent := int(magnitude >> f.fractionBits)
	fraction := float64(magnitude & (1<<f.fractionBits - 1))
	var value float64
	switch {
	case f.specials == ieee && magnitude == f.largest()+1:
		value = math.Inf(1)
	case magnitude > f.largest(), f.specials == nanNegativeZero && raw == f.signBit():
		return math.NaN()
	case exponent == 0 && f.specials != exponentOnly:
		value = math.Ldexp(fraction, 1-f.bias-f.fractionBits)
	default:
		value = math.Ldexp(fraction+float64(int(1)<<f.fractionBits), exponent-f.bias-f.fractionBits)
	}
	if raw != magnitude {
		return -value
	}
	return value
}

// encode rounds to the nearest number, ties to even. It reports false for a value beyond the format's range.
func (f minifloat) encode(value float64) (uint64, bool) {
	var magnitude uint64
	switch {
	case math.IsNaN(value) && f.specials == nanNegativeZero:
		return f.signBit(), true
	case math.IsNaN(value):
		return f.signBit() - 1, true
	case math.IsInf(value, 0):
		magnitude = f.largest() + 1
	case f.specials == exponentOnly:
		fraction, exponent := math.Frexp(value)
		biased := exponent - 2 + int(math.Round(2*fraction)) + f.bias
		return uint64(biased), value > 0 && uint64(biased) <= f.largest()
	case value != 0:
		_, exponent := math.Frexp(value)
		biased := max(exponent-1+f.bias, 1)
		// The leading one, or a carry out of the fraction, adds itself to the exponent.
		steps := math.RoundToEven(math.Ldexp(math.Abs(value), f.fractionBits+f.bias-biased))
		magnitude = uint64(biased-1)<<f.fractionBits + uint64(steps)
	}
	inRange := magnitude <= f.largest() || f.specials == ieee && math.IsInf(value, 0)
	if math.Signbit(value) && (magnitude != 0 || f.specials != nanNegativeZero) {
		magnitude |= f.signBit()
	}
	return magnitude, inRange
}

// IsFloat reports whether t is a float type of a known format.
func IsFloat(t element.Type) bool {
	_, narrow := minifloatOf(t)
	return narrow || t == element.F32 || t == element.F64
}

func decodeFloat(t element.Type, raw uint64) float64 {
	switch t {
	case element.F32:
		return float64(math.Float32frombits(uint32(raw)))
	case element.F64:
		return math.Float64frombits(raw)
	}
	format, _ := minifloatOf(t)
	return format.decode(raw)
}

// EncodeFloat rounds value to type t, and reports false if it is beyond t's range.
func EncodeFloat(t element.Type, value float64) (uint64, bool) {
	switch t {
	case element.F32:
		narrow := float32(value)
		return uint64(math.Float32bits(narrow)), math.IsInf(value, 0) || !math.IsInf(float64(narrow), 0)
	case element.F64:
		return math.Float64bits(value), true
	}
	format, _ := minifloatOf(t)
	return format.encode(value)
}
