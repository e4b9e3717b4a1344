package tensorio

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/status"
)

const inputs = "../../../../testdata/cases/inputs"

// parseParams reads a list such as "2x?xf32 scalar:i32 ref".
func parseParams(t testing.TB, text string) []Param {
	t.Helper()
	var params []Param
	for word := range strings.FieldsSeq(text) {
		if kind, ok := map[string]hostvalue.Kind{"ref": hostvalue.Reference, "buffer": hostvalue.DeviceBuffer, "list": hostvalue.List}[word]; ok {
			params = append(params, Param{Kind: kind})
			continue
		}
		param := Param{Kind: hostvalue.Tensor, Ranked: true}
		if rest, ok := strings.CutPrefix(word, "scalar:"); ok {
			param.Kind, word = hostvalue.Scalar, rest
		}
		var err error
		param.Layout, err = parseLayout(strings.ReplaceAll(word, "?", "99"))
		if err != nil {
			t.Fatal(err)
		}
		for slices.Contains(param.Shape, 99) {
			param.Shape[slices.Index(param.Shape, 99)] = element.Dynamic
		}
		params = append(params, param)
	}
	return params
}

func read(specs []string, params []Param) (values []hostvalue.Value, notices string, err error) {
	err = ReadInputs(specs, params, func(text string) { notices += text + "\n" }, func(in Input) error {
		if size, _ := element.ByteSize(in.Type, in.Shape); size > 1<<16 {
			return status.Errorf(status.ResourceExhausted, "%d bytes do not fit", size)
		}
		v, err := in.Value()
		values = append(values, v)
		return err
	})
	return values, notices, err
}

// spellAll prints values without the lines that name their kinds.
func spellAll(t testing.TB, values []hostvalue.Value) string {
	t.Helper()
	var spelled []string
	for _, v := range values {
		var out bytes.Buffer
		if err := Write(&out, []string{"-"}, []hostvalue.Value{v}, 100); err != nil {
			t.Fatal(err)
		}
		spelled = append(spelled, strings.TrimPrefix(strings.TrimSpace(out.String()), "hal.buffer_view\n"))
	}
	return strings.Join(spelled, " | ")
}

func TestReadInputs(t *testing.T) {
	t.Chdir(inputs)
	const grid = "2x3xf32=[1 2 3][4 5 6]"
	for _, c := range []struct{ params, specs, want, notice string }{
		{"2x3xf32", "2x3xf32=1 2 3 4 5 6", grid, ""},
		{"2x3xf32", ` "2x3xf32=[[1, 2,3];[4.0f +5 0x6]]" `, grid, ""},
		{"2x3xf32", "[[1,2,3],[4,5,6]]", grid, ""},
		{"2x3xf32", "2x3xf32=[1 2][3 4][5 6]", grid, "rows of 2"},
		{"?xf32", "1.5 2", "2xf32=1.5 2", ""},
		{"?x2xi32", "2x2xi32", "2x2xi32=[0 0][0 0]", ""},
		{"3xi8", "3xi8=255", "3xi8=-1 -1 -1", ""},
		{"ref", "2xui64=18446744073709551615 1e3", "2xui64=18446744073709551615 1000", ""},
		{"ref", "3xi32=010 -0x10 007", "3xi32=8 -16 7", "010 starts with 0"},
		{"ref", "4xf32=nan -nan inf -0", "4xf32=NAN -NAN INF -0", ""},
		{"ref", "4xf32=2e-7 246913.2 0.00012345678 999999.9", "4xf32=2E-07 246913 0.000123457 1E+06", ""},
		{"ref", "2xf16=1e-7 65519", "2xf16=1.19209E-07 65504", ""},
		{"ref", "2xf8E8M0FNU=3 0.75", "2xf8E8M0FNU=4 1", ""},
		{"ref", "4xi1=01 0 true False", "4xi1=01 00 01 00", ""},
		{"ref", "2xcf64=0000803F00000040 1+2j", "2xcf64=0000803F00000040 0000803F00000040", ""},
		{"ref", "*16=ABcd", "*16=ABCD", ""},
		{"ref", "2x0xf32", "2x0xf32=[][]", ""},
		{"3xi4", "3xi4=1 -2 7", "3xi4=1 -2 7", ""},
		{"4xi4", "4xi4=21 43", "4xi4=1 2 3 4", "hexadecimal bytes"},
		{"f32 i1 scalar:f32", "+2.5|1|4.0", "f32=2.5 | i1=01 | f32=4", ""},
		{"scalar:i32 scalar:i64 scalar:f64", "i32=5|(null)|-inf", "i32=5 | i64=0 | f64=-inf", ""},
		{"list buffer ref", "(null)|&4xf32|&2xi8", "(null) | hal.buffer\n(no printer) | hal.buffer\n(no printer)", ""},

		{"2x3xf32", "@grid.npy", grid, ""},
		{"2x3xf32", "@grid_fortran.npy", grid, ""},
		{"2x3xf32", "@grid_big_endian.npy", grid, ""},
		{"2x3xf32", "@grid_v2.npy", grid, ""},
		{"2x3xf32", "@grid_v3.npy", grid, ""},
		{"2x3xf32", "@grid_upper.NPY", grid, ""},
		{"2x3xf32", "@grid_no_extension", grid, ""},
		{"2x3xf32", "@grid.npz", grid, ""},
		{"2x3xf32", "@grid_compressed.npz", grid, ""},
		{"2x3xf32", "@grid_f64.npy", grid, "converted from f64 to f32"},
		{"2x3xf32", "@grid_f16.npy", grid, "converted from f16 to f32"},
		{"2x3xf32", "@grid_i64.npy", grid, "converted from si64 to f32"},
		{"2x3xi32", "@grid_i64.npy", "2x3xi32=[1 2 3][4 5 6]", "converted from si64 to i32"},
		{"2x3xi32", "@grid_u32.npy", "2x3xui32=[1 2 3][4 5 6]", ""},
		{"4xi8", "@bytes_doubled_u8.npy", "4xui8=2 120 200 254", ""},
		{"4xbf16", "@four_bf16.npy", "4xbf16=1 2 3 4", ""},
		{"ref", "4xbf16=@four_bf16.npy", "4xbf16=1 2 3 4", ""},
		{"4xf8E4M3FN 4xf8E5M2", "@four_f8e4m3fn.npy|@four_f8e5m2.npy", "4xf8E4M3FN=1 2 3 4 | 4xf8E5M2=1 2 3 4", ""},
		{"4xi4 4xi4", "@four_i4.npy|4xi4=@four_i4.bin", "4xi4=1 -2 3 -4 | 4xi4=1 2 3 4", ""},
		{"2xcf64", "@two_complex.npy", "2xcf64=0000803F00000040 00004040000080C0", ""},
		{"3xi1 f32 scalar:f32 ?xf32", "@flags_bool.npy|@zero_d.npy|@zero_d.npy|@empty_f32.npy", "3xi1=01 00 01 | f32=2.5 | f32=2.5 | 0xf32=", ""},
		{"4xf32", "4xf32=@four_f32.npy", "4xf32=1 2 3 4", ""},
		{"ref ref ref", "2xf32=@four_f32.bin|2xf32=+four_f32.bin|f32=@four_f32.bin", "2xf32=1 2 | 2xf32=3 4 | f32=1", ""},
		{"ref ref", "f32=@four_f32.bin|f32=+four_f32.bin", "f32=1 | f32=2", "the last 8 bytes of four_f32.bin"},
		{"ref ref ref", "@four_twice.npy|+four_twice.npy|@four_twice.npy", "4xf32=1 2 3 4 | 4xf32=2 4 6 8 | 4xf32=1 2 3 4", ""},
		{"4xf32 4xf32", "*four_twice.npy", "4xf32=1 2 3 4 | 4xf32=2 4 6 8", ""},
		{"4xf32 4xf32", "*pair.npz", "4xf32=1 2 3 4 | 4xf32=2 4 6 8", ""},
		{"?x?xi64 ?x?xi64", "[[1,2,3]]|[ [1] [2] ]", "1x3xi64=[1 2 3] | 2x1xi64=[1][2]", ""},
		{"?x2xf32 ?x2xf32", "1 2 3 4|[[1,2]]", "2x2xf32=[1 2][3 4] | 1x2xf32=[1 2]", ""},
		{"?x1x?xi32", "[[[1,2]],[[3,4]]]", "2x1x2xi32=[[1 2]][[3 4]]", ""},
		{"4xf32", "@pair.npz:second", "4xf32=2 4 6 8", ""},
	} {
		values, notices, err := read(strings.Split(c.specs, "|"), parseParams(t, c.params))
		if err != nil {
			t.Errorf("%s: %v", c.specs, err)
		} else if got := spellAll(t, values); got != c.want {
			t.Errorf("%s: got %s, want %s", c.specs, got, c.want)
		}
		if !strings.Contains(notices, c.notice) || c.notice == "" && notices != "" {
			t.Errorf("%s: notices %q, want %q", c.specs, notices, c.notice)
		}
	}
}

func TestRefusedInputs(t *testing.T) {
	t.Chdir(inputs)
	for _, c := range []struct{ params, specs, want string }{
		{"4xf32 scalar:i32", "4xf32", "expected 2 (4xf32, a scalar i32), given 1"},
		{"", "1", "expected none, given 1"},
		{"4xf32", "3xf32", "input 0 (3xf32): expected 4xf32, given 3xf32"},
		{"4xf32", "4xi32=1", "expected 4xf32, given 4xi32"},
		{"4xf32", "4xf32=1 2 3", "4 elements, but 3 values"},
		{"4xf32", "4xf32=1,5 2,5 3,5 4,5", "4 elements, but 8 values"},
		{"4xf32", "4xfloat32=1", `"float32" is not an element type`},
		{"4xf32", "4xf23x", "not an element type"},
		{"?xf32", "?xf32=1", `"?" is not a dimension`},
		{"4xf32", "1", "as in 4xf32=1"},
		{"2x3xf32", "[[1,2],[3,4],[5,6]]", "expected 2x3xf32, given rows of 2 values"},
		{"?x?xi64", "[[1,2],[3],[4,5,6]]", "lists differ in length"},
		{"?x?xi64", "[[1,2]", "not balanced"},
		{"?x?xi64", "[[1],2]", "not balanced"},
		{"?x?xi64", "[[1]]]", "not balanced"},
		{"?x?xi64", "1 2 3", "as in 1x3xi64=1 2 3"},
		{"?x3x?xi64", "1 2 3 4 5 6", "as in 1x3x2xi64="},
		{"?x?xi64", "[1 2][3 4][5 6]", "as in 3x2xi64="},
		{"?x2xi64", "[[1],[2]]", "expected ?x2xi64"},
		{"?x2xi64", "1 2 3", "expected ?x2xi64"},
		{"4xf32", "4xf32=[]", "no values are given"},
		{"4xf32", "", "it is empty"},
		{"4xf32", "&4xf32", "& gives a plain buffer"},
		{"4xf32", "four_f32.npy", "write @four_f32.npy"},
		{"ref", "1 2", "write the shape and type first"},
		{"list", "1", "vm.list"},
		{"scalar:i32", "1.5", `"1.5" is not a whole number`},
		{"scalar:i32", "4294967296", "outside the range of i32, -2147483648 to 4294967295"},
		{"scalar:i32", "f32=1", "expected a scalar i32, given f32"},
		{"scalar:i64", "9007199254740993.0", "not a whole number"},
		{"ref", "ui8=-1", "outside the range"},
		{"ref", "i1=2", "outside the range"},
		{"ref", "f16=70000", "70000 is outside the range of f16"},
		{"ref", "f32=1e50", "outside the range"},
		{"ref", "f8E4M3FN=inf", "outside the range"},
		{"ref", "f32=1..2", "not a number"},
		{"ref", "4294967296x4294967296xf32", "overflows"},
		{"ref", "1099511627776xi8=1", "1099511627776 bytes do not fit"},

		{"4xf32", "@absent.npy", "open absent.npy: " + syscall.ENOENT.Error()},
		{"4xf32", "@.", "is a folder"},
		{"2x3xf32", "@grid_3x2.npy", "expected 2x3xf32, but grid_3x2.npy holds 3x2xf32"},
		{"2x3xf32", "@grid_cut.npy", "2x3xf32, which is 24 bytes, but 20 follow"},
		{"i32", "@zero_d.npy", "is 2.5, which i32 cannot hold exactly"},
		{"4xsi8", "@bytes_doubled_u8.npy", "element [2] is 200, which si8 cannot hold"},
		{"4xi1", "@bytes_u8.npy", "element [1] is 60"},
		{"4xi16", "@four_bf16.npy", "2-byte elements of a type that it does not name"},
		{"2xf32", "@two_complex.npy", "holds 2xcf64"},
		{"4xf32", "@four_f32.bin", "as in 4xf32=@four_f32.bin"},
		{"4xf32", "4xf32=@three_f32.bin", "4xf32 is 16 bytes, but three_f32.bin has 12"},
		{"4xf32", "4xf32=@four_f64.bin", "input 0 (4xf32=@four_f64.bin): 4xf32 is 16 bytes, but four_f64.bin has 32"},
		{"ref", "2x2xf32=@four_f32.npy", "is a NumPy file that holds 4xf32"},
		{"ref ref", "@four_f32.npy|+four_f32.npy", "no more arrays"},
		{"ref", "*four_twice.npy", "more arrays than the 1 expected"},
		{"ref ref ref", "*four_twice.npy", "given 2"},
		{"4xf32", "@pair.npz", "holds 2 arrays (first, second)"},
		{"4xf32", "@pair.npz:secnod", `did you mean "second"?`},
	} {
		_, _, err := read(strings.Split(c.specs, "|"), parseParams(t, c.params))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.specs, err, c.want)
		}
	}
}

func writeTemp(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func sample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(inputs, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestDamagedFiles(t *testing.T) {
	npy, npz := sample(t, "grid.npy"), sample(t, "grid.npz")
	for want, data := range map[string][]byte{
		"the file is empty":    {},
		"ends inside":          npy[:20],
		"the limit is 65536":   []byte(npyMagic + "\x02\x00\xff\xff\xff\xff"),
		"version is 4":         []byte(npyMagic + "\x04\x00"),
		`dtype "<U4"`:          bytes.Replace(npy, []byte("<f4"), []byte("<U4"), 1),
		"negative dimension":   bytes.Replace(npy, []byte("(2, 3)"), []byte("(2,-3)"), 1),
		"may be damaged":       bytes.Replace(npy, []byte("\n"), []byte("\r\n"), 1),
		"damaged or cut short": npz[:len(npz)-30],
		"checksum":             bytes.Replace(npz, []byte{0, 0, 0x80, 0x3F}, []byte{0, 0, 0x80, 0x3E}, 1),
	} {
		_, _, err := read([]string{"@" + writeTemp(t, data)}, parseParams(t, "ref"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFortranOrderOfThreeDimensions(t *testing.T) {
	const header = "{'shape': (2L, 3L, 2L), \"fortran_order\": True, 'descr': '|u1'}"
	data := append([]byte(npyMagic+"\x01\x00"), byte(len(header)), 0)
	data = append(append(data, header...), 0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11)
	values, _, err := read([]string{"@" + writeTemp(t, data)}, parseParams(t, "ref"))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := spellAll(t, values), "2x3x2xui8=[[0 1][2 3][4 5]][[6 7][8 9][10 11]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

var fuzzedParams = []string{"ref", "2x3xf32", "?xi4", "scalar:i64", "4xbf16 ref", "buffer", "?xi1"}

func FuzzText(f *testing.F) {
	for i, seed := range []string{"2xcf64=1+2i", "[[1,2,3],[4,5,6]]", "4xi4=21 43", "-0x10", "4xbf16=nan", "&*8=FF", "true 0"} {
		f.Add(seed, uint8(i))
	}
	f.Fuzz(func(t *testing.T, spec string, choice uint8) {
		if strings.Contains(spec, "/") {
			t.Skip("the value could name a file outside this folder")
		}
		if values, _, err := read([]string{spec}, parseParams(t, fuzzedParams[int(choice)%len(fuzzedParams)])); err == nil {
			spellAll(t, values)
		}
	})
}

func FuzzFile(f *testing.F) {
	for i, name := range []string{"two_complex.npy", "grid_fortran.npy", "four_i4.npy", "zero_d.npy", "pair.npz", "grid_compressed.npz", "flags_bool.npy"} {
		f.Add(sample(f, name), uint8(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, choice uint8) {
		if values, _, err := read([]string{"*" + writeTemp(t, data)}, parseParams(t, fuzzedParams[int(choice)%len(fuzzedParams)])); err == nil {
			spellAll(t, values)
		}
	})
}
