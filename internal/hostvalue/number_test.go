package hostvalue

import (
	"math"
	"testing"

	"github.com/ireerun/ireerun/internal/element"
)

// The largest and smallest positive numbers are those that ml_dtypes' finfo gives.
var minifloats = []struct {
	t                 element.Type
	largest, smallest float64
	nans              int
}{
	{element.F16, 65504, 0x1p-24, 2046},
	{element.BF16, 0x1.fep127, 0x1p-133, 254},
	{element.F8E5M2, 57344, 0x1p-16, 6},
	{element.F8E4M3FN, 448, 0x1p-9, 2},
	{element.F8E5M2FNUZ, 57344, 0x1p-17, 1},
	{element.F8E4M3FNUZ, 240, 0x1p-10, 1},
	{element.F8E8M0FNU, 0x1p127, 0x1p-127, 1},
}

func TestEveryMinifloatRoundTrips(t *testing.T) {
	for _, c := range minifloats {
		largest, smallest, nans := 0.0, math.Inf(1), 0
		for raw := range uint64(1) << c.t.Bits() {
			value := decodeFloat(c.t, raw)
			back, inRange := EncodeFloat(c.t, value)
			switch {
			case math.IsNaN(value) && math.IsNaN(decodeFloat(c.t, back)):
				nans++
			case back != raw || !inRange:
				t.Fatalf("%s: %#x is %g, which encodes as %#x", c.t, raw, value, back)
			case value > 0 && !math.IsInf(value, 0):
				largest, smallest = max(largest, value), min(smallest, value)
			}
		}
		if largest != c.largest || smallest != c.smallest || nans != c.nans {
			t.Errorf("%s spans %g to %g with %d NaNs, want %v", c.t, smallest, largest, nans, c)
		}
	}
}

func TestMinifloatsRoundToNearestEven(t *testing.T) {
	for _, c := range minifloats {
		format, _ := minifloatOf(c.t)
		for low := range format.largest() {
			middle := (format.decode(low) + format.decode(low+1)) / 2
			tie := low + low%2
			if format.specials == exponentOnly {
				tie = low + 1
			}
			for value, want := range map[float64]uint64{math.Nextafter(middle, 0): low, middle: tie, math.Nextafter(middle, math.Inf(1)): low + 1} {
				if got, _ := format.encode(value); got != want {
					t.Fatalf("%s: %g encodes as %#x, want %#x", c.t, value, got, want)
				}
			}
		}
	}
}

func TestConvertKeepsValuesOrRefuses(t *testing.T) {
	for _, c := range []struct {
		raw      uint64
		from, to element.Type
		want     uint64
		exact    bool
	}{
		{math.MaxUint64, element.I64, element.I8, 0xFF, true},
		{1 << 31, element.I64, element.I32, 0, false},
		{math.MaxUint64, element.I64, element.U32, 0, false},
		{1 << 24, element.I32, element.F32, 0x4B800000, true},
		{1<<24 + 1, element.I32, element.F32, 0, false},
		{1<<53 + 1, element.I64, element.F64, 0, false},
		{math.MaxUint64, element.U64, element.F64, 0, false},
		{math.Float64bits(0.1), element.F64, element.F32, 0, false},
		{math.Float64bits(math.Inf(-1)), element.F64, element.F16, 0xFC00, true},
		{math.Float64bits(-3), element.F64, element.I16, 0xFFFD, true},
		{math.Float64bits(math.NaN()), element.F64, element.I32, 0, false},
		{1, element.Bool, element.F32, 0x3F800000, true},
	} {
		if got, exact := Convert(c.raw, c.from, c.to); exact != c.exact || exact && got != c.want {
			t.Errorf("%#x from %s to %s: got %#x, exact %t", c.raw, c.from, c.to, got, exact)
		}
	}
}
