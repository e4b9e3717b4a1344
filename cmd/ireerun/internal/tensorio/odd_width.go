package tensorio

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

// This file reads integers of the widths that stock IREE spells only as hexadecimal bytes, such as i6 and i128.

// usesOddWidthHex reports whether words are in stock IREE's spelling, as in 4xi6=01 02 03 14. Where every word could be
// a decimal number too, they are read as ireerun prints the type.
func usesOddWidthHex(t element.Type, words []string, notice func(string)) bool {
	isWide := element.IsInteger(t) && !hostvalue.IsWhole(t)
	if !element.IsPadded(t) && !isWide || len(words) == 0 {
		return false
	}
	scratch := make([]byte, hostvalue.HexSize(t))
	if slices.ContainsFunc(words, func(word string) bool { return !parseHex(word, scratch) }) {
		return false
	}
	couldBeDecimal := !slices.ContainsFunc(words, isNotDecimal)
	switch {
	case isWide && couldBeDecimal:
		notice("the values are read as hexadecimal bytes, as " + t.String() + " is printed; for decimal, put + before one of them")
		return true
	case isWide:
		return true
	case !couldBeDecimal:
		notice("the values are read as hexadecimal bytes, as stock IREE reads " + t.String())
		return true
	}
	notice("the values are read as decimal numbers, where stock IREE would read hexadecimal bytes")
	return false
}

func isNotDecimal(word string) bool {
	return strings.HasPrefix(word, "0") || strings.Trim(word, "0123456789") != ""
}

// parseOddWidthHex is [parseElement] for a word that [usesOddWidthHex] has accepted.
func parseOddWidthHex(word string, t element.Type, out []byte) error {
	parseHex(word, out[:hostvalue.HexSize(t)])
	if hasSpareBits(out, t) {
		return fmt.Errorf("the hexadecimal bytes %s do not fit the %d bits of %s", word, t.Bits(), t)
	}
	return nil
}

func hasSpareBits(cell []byte, t element.Type) bool {
	return !bitsFromEqual(cell, t.Bits(), 0x00)
}

// bitsFromEqual reports whether the bits of cell, from bit first to its end, are those of a run of the byte fill.
func bitsFromEqual(cell []byte, first int, fill byte) bool {
	skipped := first % 8
	for _, b := range cell[first/8:] {
		if (b^fill)>>skipped != 0 {
			return false
		}
		skipped = 0
	}
	return true
}

// parseWideInteger is [parseElement] for an integer of more than 64 bits.
func parseWideInteger(word string, t element.Type, out []byte) error {
	const longest = 300 // More than the digits of any value, even in binary.
	value, ok := new(big.Int).SetString(word[:min(len(word), longest)], 0)
	if !ok || len(word) > longest {
		return fmt.Errorf("%q is not a value of %s; write a whole number, or %d hexadecimal digits",
			brief(word), t, 2*hostvalue.HexSize(t))
	}
	if !wideFits(value, t) {
		return fmt.Errorf("%s is outside the range of %s", brief(word), t)
	}
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(t.Bits()))
	value.Mod(value, modulus).FillBytes(out)
	slices.Reverse(out)
	return nil
}

// wideFits applies the rule of [hostvalue.Limits].
func wideFits(value *big.Int, t element.Type) bool {
	switch {
	case value.Sign() < 0:
		return element.KindOf(t) != element.Unsigned && new(big.Int).Not(value).BitLen() < t.Bits()
	case element.KindOf(t) == element.Signed:
		return value.BitLen() < t.Bits()
	}
	return value.BitLen() <= t.Bits()
}

// checkSpareBits refuses raw elements that a kernel would cut short. Spare bits may be zero, or repeat the sign.
func checkSpareBits(layout hostvalue.Layout, data []byte) error {
	t := layout.Type
	if !element.IsPadded(t) {
		return nil
	}
	size := hostvalue.CellSize(t)
	for i := range layout.Count() {
		cell := data[i*size:][:size]
		if hasSpareBits(cell, t) && !isSignExtended(cell, t) {
			return fmt.Errorf("element %s has the bytes %X, which do not fit the %d bits of %s",
				hostvalue.FormatIndex(layout.Shape, i), cell, t.Bits(), t)
		}
	}
	return nil
}

// isSignExtended reports whether cell is a negative number whose spare bits are all set.
func isSignExtended(cell []byte, t element.Type) bool {
	return element.KindOf(t) != element.Unsigned && bitsFromEqual(cell, t.Bits()-1, 0xFF)
}
