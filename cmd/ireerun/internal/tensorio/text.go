package tensorio

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/spell"
)

// parseLayout reads a shape and a type, such as 2x3xf32.
func parseLayout(text string) (hostvalue.Layout, error) {
	words := strings.Split(text, "x")
	name := strings.TrimSpace(words[len(words)-1])
	t, ok := element.Parse(name)
	if !ok || !hostvalue.IsAddressable(t) {
		common := []string{"f32", "i32", "i64", "f16", "bf16", "i8", "ui8", "i1", "f64", "i16", "i4", "cf64", "f8E4M3FN", "f8E5M2"}
		return hostvalue.Layout{}, fmt.Errorf("%q is not an element type; %s", brief(name), spell.Hint(name, common))
	}
	layout := hostvalue.Layout{Type: t}
	for _, word := range words[:len(words)-1] {
		dim, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || dim < 0 {
			return hostvalue.Layout{}, fmt.Errorf("%q is not a dimension; write the sizes in full, as in 2x3xf32", brief(word))
		}
		layout.Shape = append(layout.Shape, dim)
	}
	_, err := element.ByteSize(layout.Type, layout.Shape)
	return layout, err
}

func splitElements(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;[]", r) })
}

// rowLength returns how many values the first row has, if brackets or semicolons divide text into several, and else 0.
func rowLength(text string) int {
	if end := strings.IndexAny(text, "];"); end >= 0 && len(splitElements(text[end:])) > 0 {
		return len(splitElements(text[:end]))
	}
	return 0
}

// parseElements returns a function that fills a tensor from words: none for zeros, one for all, or one for each.
func parseElements(layout hostvalue.Layout, words []string, notice func(string)) (func([]byte) error, error) {
	t := layout.Type
	count := layout.Count()
	if isPackedHex(layout, words) {
		notice(fmt.Sprintf("the values are read as hexadecimal bytes that each pack %d elements of %s", 8/t.Bits(), t))
		count = (count*t.Bits() + 7) / 8
		t = element.Make(element.Opaque, 8)
	}
	if len(words) > 1 && len(words) != count {
		return nil, fmt.Errorf("%s has %d elements, but %d values are given", layout, count, len(words))
	}
	parse := parseElement
	if usesOddWidthHex(t, words, notice) {
		parse = parseOddWidthHex
	} else if i := slices.IndexFunc(words, isOctal); i >= 0 && element.IsInteger(t) {
		notice(fmt.Sprintf("%s starts with 0, so it is read as an octal number", brief(words[i])))
	}
	cells := make([]byte, len(words)*hostvalue.CellSize(t))
	for i, word := range words {
		if err := parse(word, t, cells[i*hostvalue.CellSize(t):][:hostvalue.CellSize(t)]); err != nil {
			return nil, err
		}
	}
	return func(data []byte) error {
		fillElements(data, t, count, cells)
		return nil
	}, nil
}

// fillElements repeats the elements in cells until there are count. With none, it writes zeros.
func fillElements(data []byte, t element.Type, count int, cells []byte) {
	if len(cells) > 0 && !hostvalue.IsPacked(t) {
		for done := copy(data, cells); done < len(data); {
			done += copy(data[done:], data[:done])
		}
		return
	}
	clear(data)
	for i := 0; i < count && len(cells) > 0; i++ {
		hostvalue.Store(data, t.Bits(), i, uint64(cells[i%len(cells)]))
	}
}

// isPackedHex recognises the only spelling of packed elements that stock IREE takes: 4xi4=21 43.
func isPackedHex(layout hostvalue.Layout, words []string) bool {
	size, _ := element.ByteSize(layout.Type, layout.Shape)
	givesBytes := (len(words) == size || len(words) == 1) && len(words) < layout.Count()
	if !hostvalue.IsPacked(layout.Type) || !givesBytes {
		return false
	}
	return !slices.ContainsFunc(words, func(word string) bool { return !parseHex(word, make([]byte, 1)) })
}

// isOctal reports whether C reads word as another number than people do.
func isOctal(word string) bool {
	digits := strings.TrimLeft(word, "+-")
	return strings.HasPrefix(digits, "0") && len(strings.TrimLeft(digits, "0")) > 1 && strings.Trim(digits, "01234567") == ""
}

// parseElement writes the element that word spells into out, which has [hostvalue.CellSize] bytes.
func parseElement(word string, t element.Type, out []byte) error {
	var raw uint64
	var err error
	switch {
	case hostvalue.IsWhole(t):
		raw, err = parseInteger(word, t)
	case element.IsInteger(t):
		return parseWideInteger(word, t, out)
	case hostvalue.IsFloat(t):
		raw, err = parseFloat(word, t)
	case parseHex(word, out):
		return nil
	case t == element.C64 || t == element.C128:
		return parseComplex(word, t, out)
	default:
		return fmt.Errorf("%q is not a value of %s, which is written as %d hexadecimal digits", brief(word), t, 2*len(out))
	}
	hostvalue.Store(out, 8*len(out), 0, raw)
	return err
}

func parseHex(word string, out []byte) bool {
	if len(word) != 2*len(out) {
		return false
	}
	_, err := hex.Decode(out, []byte(word))
	return err == nil
}

func parseInteger(word string, t element.Type) (uint64, error) {
	value, err := parseWhole(word)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%q is not a whole number, as %s needs", brief(word), t)
	}
	raw, inRange := value.Encode(t)
	if err != nil || !inRange {
		least, greatest := hostvalue.Limits(t)
		return 0, fmt.Errorf("%s is outside the range of %s, %s to %d",
			brief(word), t, hostvalue.Integer{Negative: true, Magnitude: least}, greatest)
	}
	return raw, nil
}

// parseWhole reads an integer by C's rules, or a truth value, or a float that is exactly an integer.
func parseWhole(word string) (hostvalue.Integer, error) {
	switch strings.ToLower(word) {
	case "true":
		return hostvalue.Integer{Magnitude: 1}, nil
	case "false":
		return hostvalue.Integer{}, nil
	}
	digits, negative := strings.CutPrefix(word, "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	magnitude, err := strconv.ParseUint(digits, 0, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		value, floatErr := strconv.ParseFloat(word, 64)
		// From 2^53 on, parsing may have rounded the number.
		if whole, ok := hostvalue.IntegerOf(value); floatErr == nil && ok && whole.Magnitude < 1<<53 {
			return whole, nil
		}
	}
	return hostvalue.Integer{Negative: negative, Magnitude: magnitude}, err
}

func parseFloat(word string, t element.Type) (uint64, error) {
	text := strings.ToLower(word)
	unsigned := strings.TrimLeft(text, "+-")
	switch {
	case text == "-nan" || text == "+nan":
		text = "nan"
	case strings.HasPrefix(unsigned, "0x") && !strings.Contains(text, "p"):
		text += "p0"
	case unsigned != "inf":
		text = strings.TrimSuffix(text, "f") // As in C source.
	}
	// Narrow types pass through f32, so that they round as in stock IREE.
	value, err := strconv.ParseFloat(text, max(t.Bits(), 32))
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%q is not a number", brief(word))
	}
	if math.IsNaN(value) {
		value = math.Float64frombits(0x7FF8 << 48) // C's NaN; Go's has a payload.
		if word[0] == '-' {
			value = math.Copysign(value, -1)
		}
	}
	raw, inRange := hostvalue.EncodeFloat(t, value)
	if err != nil || !inRange {
		return 0, fmt.Errorf("%s is outside the range of %s", brief(word), t)
	}
	return raw, nil
}

func parseComplex(word string, t element.Type, out []byte) error {
	value, err := strconv.ParseComplex(strings.Replace(word, "j", "i", 1), t.Bits())
	if err != nil {
		return fmt.Errorf("%q is not a value of %s; write 1+2i, or %d hexadecimal digits", brief(word), t, 2*len(out))
	}
	for i, part := range []float64{real(value), imag(value)} {
		raw, _ := hostvalue.EncodeFloat(hostvalue.PartOf(t), part)
		hostvalue.Store(out, t.Bits()/2, i, raw)
	}
	return nil
}

// brief shortens a user's text for a message.
func brief(text string) string {
	const limit = 120
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
