package protocol

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/x448/float16"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
)

var (
	errNotNumber = errors.New("is not a number")
	errNotWhole  = errors.New("is not a whole number")
	errRange     = errors.New("is out of range")
	errNotBool   = errors.New("is not true or false")
)

// maxWholeText bounds the text, and the exponent, of a whole number that is written as a float.
const maxWholeText = 64

// load reads one little-endian element.
func load(cell []byte) uint64 {
	var wide [8]byte
	copy(wide[:], cell)
	return binary.LittleEndian.Uint64(wide[:])
}

// store is the inverse of load.
func store(cell []byte, bits uint64) {
	var wide [8]byte
	binary.LittleEndian.PutUint64(wide[:], bits)
	copy(cell, wide[:])
}

// parseElement returns the bits of the element that text spells. Floats are rounded; nothing else is changed.
func parseElement(t core.ElementType, text string) (uint64, error) {
	switch kindOf(t) {
	case element.Boolean:
		switch text {
		case "true", "1":
			return 1, nil
		case "false", "0":
			return 0, nil
		}
		return 0, errNotBool
	case element.Float, element.BrainFloat:
		return parseFloat(t, text)
	}
	bits, err := parseInteger(t, text)
	if errors.Is(err, strconv.ErrSyntax) {
		text, err = plainInteger(text)
		if err != nil {
			return 0, err
		}
		bits, err = parseInteger(t, text)
	}
	if err != nil {
		return 0, errRange
	}
	return bits, nil
}

func parseInteger(t core.ElementType, text string) (uint64, error) {
	if kindOf(t) == element.Unsigned {
		return strconv.ParseUint(text, 10, t.Bits())
	}
	value, err := strconv.ParseInt(text, 10, t.Bits())
	return uint64(value), err
}

// plainInteger rewrites a whole number such as 3.0 or 1e3 as digits, exactly.
func plainInteger(text string) (string, error) {
	if _, err := parseFloat(core.F64, text); err != nil {
		return "", err
	}
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if power, _ := strconv.Atoi(exponent); len(text) > maxWholeText || power < -maxWholeText || power > maxWholeText {
		return "", errRange
	}
	if value, ok := new(big.Rat).SetString(text); ok && value.IsInt() {
		return value.Num().String(), nil
	}
	return "", errNotWhole
}

func parseFloat(t core.ElementType, text string) (uint64, error) {
	value, err := strconv.ParseFloat(text, max(t.Bits(), 32))
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errRange
	case err != nil:
		return 0, errNotNumber
	case t == core.F64:
		return math.Float64bits(value), nil
	}
	bits := math.Float32bits(float32(value))
	switch {
	case t == core.F16:
		bits = uint32(float16.Fromfloat32(float32(value)).Bits())
	case t == core.BF16 && math.IsNaN(value):
		bits >>= 16
	case t == core.BF16:
		bits = (bits + 0x7FFF + bits>>16&1) >> 16 // To the nearest, ties to even.
	}
	if math.IsInf(floatOf(t, uint64(bits)), 0) && !math.IsInf(value, 0) {
		return 0, errRange
	}
	return uint64(bits), nil
}

func floatOf(t core.ElementType, bits uint64) float64 {
	switch t {
	case core.F16:
		return float64(float16.Frombits(uint16(bits)).Float32())
	case core.BF16:
		return float64(math.Float32frombits(uint32(bits) << 16))
	case core.F32:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// appendElement writes an element as JSON that reads back to the same value.
func appendElement(text []byte, t core.ElementType, bits uint64) []byte {
	switch kindOf(t) {
	case element.Boolean:
		return strconv.AppendBool(text, bits != 0)
	case element.Unsigned:
		return strconv.AppendUint(text, bits, 10)
	case element.Signless, element.Signed:
		spare := 64 - t.Bits()
		return strconv.AppendInt(text, int64(bits<<spare)>>spare, 10)
	}
	// JSON has no such numbers. These strings are protobuf's spelling, which NumPy and JavaScript both convert.
	switch value := floatOf(t, bits); {
	case math.IsNaN(value):
		return append(text, `"NaN"`...)
	case math.IsInf(value, 1):
		return append(text, `"Infinity"`...)
	case math.IsInf(value, -1):
		return append(text, `"-Infinity"`...)
	case value == 0 && math.Signbit(value):
		return append(text, "-0.0"...) // Python reads -0 as an integer, which has no sign.
	default:
		return strconv.AppendFloat(text, value, 'g', -1, max(t.Bits(), 32))
	}
}
