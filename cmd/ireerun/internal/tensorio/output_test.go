package tensorio

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

func valueOf(t *testing.T, params, spec string) hostvalue.Value {
	t.Helper()
	values, _, err := read([]string{spec}, parseParams(t, params))
	if err != nil {
		t.Fatal(err)
	}
	return values[0]
}

func TestWrittenFilesReadBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.npy")
	for _, spec := range []string{"2x2xf16=[1 2][3 4]", "f64=0.5", "2xbf16=1 2", "2xf8E5M2=1 2", "3xi4=-8 0 7", "2xi1=01 00", "0xui8=", "2xsi64=-1 1"} {
		params, _, _ := strings.Cut(spec, "=")
		v := valueOf(t, params, spec)
		if err := Write(nil, []string{"@" + path, "", "+" + path}, []hostvalue.Value{v, v, v}, 0); err != nil {
			t.Fatal(err)
		}
		values, _, err := read([]string{"*" + path}, parseParams(t, params+" "+params))
		if got := spellAll(t, values); err != nil || got != spec+" | "+spec {
			t.Errorf("%s came back as %s, %v", spec, got, err)
		}
	}
}

func TestWritesWhatNumPyWrites(t *testing.T) {
	for name, spec := range map[string]string{
		"grid_i32.npy": "2x3xi32=1 2 3 4 5 6", "four_bf16.npy": "4xbf16=1 2 3 4", "zero_d.npy": "f32=2.5", "four_f32.bin": "4xf32=1 2 3 4",
	} {
		path := filepath.Join(t.TempDir(), name)
		if err := Write(nil, []string{"@" + path}, []hostvalue.Value{valueOf(t, "ref", spec)}, 0); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(path); !bytes.Equal(got, sample(t, name)) {
			t.Errorf("%s: wrote %q", name, got)
		}
	}
}

func compare(t *testing.T, result hostvalue.Value, spec string, tolerance hostvalue.Tolerance) (matched bool, stdout string) {
	t.Helper()
	expected, err := ReadExpected([]string{spec}, []hostvalue.Value{result}, func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	matched, err = hostvalue.Compare(&out, io.Discard, expected, []hostvalue.Value{result}, tolerance)
	if err != nil {
		t.Fatal(err)
	}
	return matched, out.String()
}

var approximate = hostvalue.Tolerance{element.F32: {Absolute: 1e-4, Relative: 1e-5}}

func TestExpectationsAgainstResults(t *testing.T) {
	t.Chdir(inputs)
	for _, c := range []struct{ params, result, expected, want string }{
		{"ref", "4xf32=1.00005 nan inf 1000.005", "4xf32=1 -nan inf 1000", "[SUCCESS]"},
		{"ref", "f32=1.0002", "1", "index 0 (1.0002) does not match the expected (1)"},
		{"ref", "f32=nan", "f32=1", "[FAILED]"},
		{"ref", "f32=3e38", "f32=inf", "[FAILED]"},
		{"ref", "2x3xi32=1 2 3 4 5 6", "@grid_i32.npy", "[SUCCESS]"},
		{"ref", "4xi8=2 120 -56 -2", "@bytes_doubled_u8.npy", "[SUCCESS]"},
		{"ref", "4xbf16=1 2 3 4", "@four_bf16.npy", "[SUCCESS]"},
		{"ref", "si8=1", "ui8=1", "metadata is si8"},
		{"ref", "2x3xf32=1 2 3 4 5 6", "@grid_f64.npy", "metadata is 2x3xf32; expected that the view matches 2x3xf64"},
		{"ref", "4xf32", "2x2xf32", "metadata is 4xf32"},
		{"ref", "i64=9007199254740993", "i64=9007199254740992", "[FAILED]"},
		{"ref", "&2xi16=1 2", "2xi16=1 2", "[SUCCESS]"},
		{"ref", "(null)", "f32=1", "variant types mismatch; expected hal.buffer_view but got empty"},
		{"scalar:i32", "3", "3", "[SUCCESS]"},
		{"scalar:i32", "3", "(ignored)", "[SUCCESS]"},
		{"scalar:i32", "3", "i32=4", "i32 values differ\n  expected: 4\n  actual: 3\n"},
	} {
		matched, out := compare(t, valueOf(t, c.params, c.result), c.expected, approximate)
		if !strings.Contains(out, c.want) || matched != (c.want == "[SUCCESS]") {
			t.Errorf("%s against %s: matched %t, %s", c.result, c.expected, matched, out)
		}
	}
	if matched, _ := compare(t, valueOf(t, "ref", "f32=0"), "f32=-0", hostvalue.Tolerance{}); matched {
		t.Error("the exact mode took 0 for -0")
	}
}
