package hostvalue

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/ireerun/ireerun/internal/element"
)

const (
	// comparedLimit is how many elements of each side stock IREE prints for a mismatch.
	comparedLimit = 1024
	// The elements shown before and after the first wrong one.
	shownBefore, shownAfter = 3, 8
)

// Margin says how far a float may be from its expectation: Absolute + Relative × |expected|.
type Margin struct{ Absolute, Relative float64 }

// Tolerance has the margins of some float types. All other types are compared bit for bit.
type Tolerance map[element.Type]Margin

// Compare reports whether results match expected. It writes the verdict to stdout, in the words of iree-run-module,
// and to details how the elements of each wrong tensor differ.
func Compare(stdout, details io.Writer, expected, results []Value, tolerance Tolerance) (bool, error) {
	out := bufio.NewWriter(stdout)
	if len(expected) != len(results) {
		fmt.Fprintf(out, "[FAILED] expected %d list elements but %d provided\n", len(expected), len(results))
		return false, out.Flush()
	}
	var report bytes.Buffer
	matched := true
	for i, want := range expected {
		name := fmt.Sprintf("result[%d]", i)
		c := comparison{want: want, got: results[i], tolerance: tolerance}
		same, err := c.run(name, out, &report)
		if err != nil {
			return false, errors.Join(fmt.Errorf("%s: %w", name, err), out.Flush())
		}
		matched = matched && same
	}
	if matched {
		fmt.Fprintln(out, "[SUCCESS] all function outputs matched their expected values.")
	}
	flushErr := out.Flush()
	_, err := report.WriteTo(details)
	return matched, errors.Join(flushErr, err)
}

// Difference explains how the elements of two tensors differ, and returns "" if they match.
// The tensors must have the same layout.
func Difference(expected, actual Value, tolerance Tolerance) (string, error) {
	if err := actual.ValidateElements(); err != nil {
		return "", err
	}
	if err := expected.ValidateElements(); err != nil {
		return "", err
	}
	c := comparison{want: expected, got: actual, tolerance: tolerance}
	found := c.scan()
	if found.count == 0 {
		return "", nil
	}
	var text strings.Builder
	c.explain(&text, found)
	return strings.TrimSpace(text.String()), nil
}

type comparison struct {
	want, got Value
	tolerance Tolerance
}

func (c comparison) run(name string, out *bufio.Writer, report io.Writer) (bool, error) {
	failed := "[FAILED] " + name + ": "
	switch {
	case c.want.Kind == Null:
		return true, nil
	case c.got.Kind == DeviceBuffer || c.got.Kind == HostBuffer:
		// A buffer has no type of its own, so its bytes are read as the expectation's.
		c.got.Kind = Tensor
		c.want.Kind = Tensor
		if len(c.got.Data) == len(c.want.Data) {
			c.got.Layout = c.want.Layout
		}
	case c.want.Kind != c.got.Kind:
		fmt.Fprintf(out, "%svariant types mismatch; expected %s but got %s\n", failed, c.want.VMType(), c.got.VMType())
		return false, nil
	}
	if err := c.got.ValidateElements(); err != nil {
		return false, err
	}
	if slices.Equal(c.want.Shape, c.got.Shape) && sameElements(c.want.Type, c.got.Type) {
		found := c.scan()
		if found.count == 0 {
			return true, nil
		}
		want := formatElement(c.want.Data, c.want.Type, found.first)
		got := formatElement(c.got.Data, c.got.Type, found.first)
		if c.got.Kind == Scalar {
			fmt.Fprintf(out, "%s%s values differ\n  expected: %s\n  actual: %s\n", failed, c.got.Type, want, got)
			return false, nil
		}
		fmt.Fprintf(out, "%selement at index %d (%s) does not match the expected (%s)", failed, found.first, got, want)
		fmt.Fprintf(report, "%s: ", name)
		c.explain(report, found)
	} else {
		fmt.Fprintf(out, "%smetadata is %s; expected that the view matches %s", failed, c.got.Layout, c.want.Layout)
	}
	fmt.Fprintf(out, "; expected that the view is equal to contents of a view of %s\n  expected:\n", c.want.Layout)
	wantErr := printTensor(out, c.want, comparedLimit)
	fmt.Fprint(out, "\n  actual:\n")
	gotErr := printTensor(out, c.got, comparedLimit)
	fmt.Fprintln(out)
	return false, errors.Join(wantErr, gotErr)
}

// sameElements reports whether two types may be compared: a signless integer matches either sign.
func sameElements(a, b element.Type) bool {
	signless := element.KindOf(a) == element.Signless || element.KindOf(b) == element.Signless
	sameWidthIntegers := element.IsInteger(a) && element.IsInteger(b) && a.Bits() == b.Bits()
	return a == b || signless && sameWidthIntegers
}

// differences sums up the wrong elements of a tensor.
type differences struct {
	count, first, worst int
	distance            float64 // Of the worst.
}

func (c comparison) scan() differences {
	var found differences
	if bytes.Equal(c.want.Data, c.got.Data) {
		return found
	}
	for i, count := c.leadingMatches(), c.want.Count(); i < count; i++ {
		if c.matches(i) {
			continue
		}
		found.count++
		if found.count == 1 {
			found.first = i
		}
		if distance := c.distance(i); found.count == 1 || distance > found.distance {
			found.worst = i
			found.distance = distance
		}
	}
	return found
}

// leadingMatches quickly counts elements at the start that match. It knows only f32, which most large results are.
func (c comparison) leadingMatches() int {
	margin, approximate := c.tolerance[element.F32]
	if c.want.Type != element.F32 || !approximate {
		return 0
	}
	count := c.want.Count()
	for i := range count {
		want := math.Float32frombits(binary.LittleEndian.Uint32(c.want.Data[4*i:]))
		got := math.Float32frombits(binary.LittleEndian.Uint32(c.got.Data[4*i:]))
		if !margin.allows(float64(want), float64(got)) {
			return i
		}
	}
	return count
}

// numbers returns element i of both sides, read as the expectation's type.
func (c comparison) numbers(i int) (want, got float64) {
	t := c.want.Type
	return decodeNumber(t, Load(c.want.Data, t.StorageBits(), i)), decodeNumber(t, Load(c.got.Data, t.StorageBits(), i))
}

func (c comparison) matches(i int) bool {
	if bytes.Equal(cell(c.want.Data, c.want.Type, i), cell(c.got.Data, c.want.Type, i)) {
		return true
	}
	margin, approximate := c.tolerance[c.want.Type]
	if !approximate {
		return false
	}
	return margin.allows(c.numbers(i))
}

func (m Margin) allows(want, got float64) bool {
	bothNaN := math.IsNaN(want) && math.IsNaN(got)
	if want == got || bothNaN {
		return true
	}
	return !math.IsInf(want, 0) && math.Abs(got-want) <= m.Absolute+m.Relative*math.Abs(want)
}

// distance returns how wrong element i is: infinitely where a NaN is involved, and 0 where that has no measure.
func (c comparison) distance(i int) float64 {
	if !IsNumber(c.want.Type) {
		return 0
	}
	want, got := c.numbers(i)
	if distance := math.Abs(got - want); !math.IsNaN(distance) {
		return distance
	}
	return math.Inf(1)
}

func (c comparison) explain(w io.Writer, found differences) {
	spell := func(v Value, i int) string { return FormatExactly(v.Data, c.want.Type, i) }
	total := c.want.Count()
	fmt.Fprintf(w, "%d of %d elements differ", found.count, total)
	if margin, ok := c.tolerance[c.want.Type]; ok {
		fmt.Fprintf(w, " by more than %s + %s * |expected|", formatG(margin.Absolute), formatG(margin.Relative))
	}
	fmt.Fprintln(w)
	if IsNumber(c.want.Type) {
		fmt.Fprintf(w, "  worst at %s: expected %s, actual %s, off by %s\n",
			FormatIndex(c.want.Shape, found.worst), spell(c.want, found.worst), spell(c.got, found.worst), formatG(found.distance))
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "  index\texpected\tactual\t")
	for i := max(found.first-shownBefore, 0); i < min(found.first+shownAfter+1, total); i++ {
		mark := ""
		if !c.matches(i) {
			mark = "  <- differs"
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", FormatIndex(c.want.Shape, i), spell(c.want, i), spell(c.got, i), mark)
	}
	table.Flush()
}

// FormatIndex spells a row-major position as coordinates, such as [1,2].
func FormatIndex(shape []int, position int) string {
	coordinates := make([]string, len(shape))
	for axis, dim := range slices.Backward(shape) {
		coordinates[axis] = strconv.Itoa(position % dim)
		position /= dim
	}
	return "[" + strings.Join(coordinates, ",") + "]"
}
