package tensorio

import (
	"fmt"
	"strings"
	"testing"
)

func TestOddWidthText(t *testing.T) {
	for _, c := range []struct{ spec, stored, notice string }{
		{"4xi6=1 -2 63 -32", "013e3f20", ""},
		{"3xui3=7", "070707", ""},
		{"2xsi12=-1 2047", "ff0fff07", ""},
		{"2xi24=-2 0x10", "feffff0010000000", ""},
		{"i33=-1", "ffffffff01000000", ""},
		{"4xi6=01 02 03 14", "01020314", "hexadecimal bytes"},
		{"2xi6=10 20", "0a14", "decimal numbers"},
		{"i24=FEFFFF", "feffff00", "hexadecimal bytes"},
		{"i65=-2", "feffffffffffffff0100000000000000", ""},
		{"ui65=36893488147419103231", "ffffffffffffffff0100000000000000", ""},
		{"i72=102030405060708090", "10203040506070809000000000000000", "hexadecimal bytes"},
		{"i72=1020304050607080AA", "1020304050607080aa00000000000000", ""},
		{"i72=+100000000000000000", "00008a5d784563010000000000000000", ""},
	} {
		values, notices, err := read([]string{c.spec}, parseParams(t, "ref"))
		if err != nil {
			t.Errorf("%s: %v", c.spec, err)
			continue
		}
		if got := fmt.Sprintf("%x", values[0].Data); got != c.stored {
			t.Errorf("%s: got %s, want %s", c.spec, got, c.stored)
		}
		if !strings.Contains(notices, c.notice) || c.notice == "" && notices != "" {
			t.Errorf("%s: got the notices %q, want %q", c.spec, notices, c.notice)
		}
	}
}

func TestOddWidthRanges(t *testing.T) {
	for spec, want := range map[string]string{
		"i6=64":                     "-32 to 63",
		"si6=32":                    "-32 to 31",
		"ui24=-1":                   "0 to 16777215",
		"2xi6=01 7F":                "7F do not fit the 6 bits",
		"ui65=-1":                   "outside the range",
		"si65=18446744073709551616": "outside the range",
		"i65=-18446744073709551617": "outside the range",
		"i65=1.5":                   "write a whole number",
	} {
		if _, _, err := read([]string{spec}, parseParams(t, "ref")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

func TestSpareBitsInFiles(t *testing.T) {
	const header = "{'descr':'|V16','fortran_order':False,'shape':(1,)}\n"
	npy := fmt.Sprintf("\x93NUMPY\x01\x00%c\x00%s", len(header), header)
	wide := func(top string) string { return strings.Repeat("\xff", 8) + top }
	for _, c := range []struct {
		layout, file string
		fits         bool
	}{
		{"1xi6", "\x3f", true},
		{"1xi6", "\xe0", true},
		{"1xi6", "\xc0", false},
		{"1xi6", "\x40", false},
		{"1xui6", "\xff", false},
		{"1xi24", "\x00\x00\x80\xff", true},
		{"1xi24", "\x00\x00\x7f\xff", false},
		{"1xi72", npy + wide("\x01\x00\x00\x00\x00\x00\x00\x00"), true},
		{"1xi72", npy + wide("\x80\xff\xff\xff\xff\xff\xff\xff"), true},
		{"1xi72", npy + wide("\x01\x01\x00\x00\x00\x00\x00\x00"), false},
	} {
		_, _, err := read([]string{c.layout + "=@" + writeTemp(t, []byte(c.file))}, parseParams(t, "ref"))
		refused := err != nil && strings.Contains(err.Error(), "do not fit")
		if c.fits && err != nil || !c.fits && !refused {
			t.Errorf("%s from %q: got %v, but fits is %v", c.layout, c.file, err, c.fits)
		}
	}
}
