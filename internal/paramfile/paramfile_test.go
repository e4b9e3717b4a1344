package paramfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/status"
)

var formats = []string{"irpa", "safetensors", "gguf"}

func sample(t testing.TB, format string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/small." + format)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func index(data []byte) ([]Entry, error) { return Index(bytes.NewReader(data), int64(len(data))) }

// contents gives each entry as its key and its bytes.
func contents(t *testing.T, data []byte) []string {
	t.Helper()
	entries, err := index(data)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, e := range entries {
		if e.Splat != nil {
			lines = append(lines, fmt.Sprintf("%s=%x over %d", e.Key, e.Splat, e.Length))
		} else {
			lines = append(lines, fmt.Sprintf("%s=%x", e.Key, data[e.Offset:][:e.Length]))
		}
	}
	return lines
}

// fields lays out little-endian numbers and raw strings.
func fields(values ...any) []byte {
	var data []byte
	for _, value := range values {
		switch value := value.(type) {
		case string:
			data = append(data, value...)
		case uint32:
			data = binary.LittleEndian.AppendUint32(data, value)
		case int:
			data = binary.LittleEndian.AppendUint64(data, uint64(value))
		}
	}
	return data
}

func patched(data []byte, offset int, value any) []byte {
	data = bytes.Clone(data)
	copy(data[offset:], fields(value))
	return data
}

func TestRealFiles(t *testing.T) {
	for format, want := range map[string][]string{
		"irpa":        {"a=070707", "b.weight=0202020202020202", "ones=0000803f over 4000", "wide=0500000000000000 over 24"},
		"safetensors": {"a=070707", "b.weight=0202020202020202", `é"mpty=`},
	} {
		if got := slices.Sorted(slices.Values(contents(t, sample(t, format)))); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", format, got, want)
		}
	}
}

func TestEveryGGMLType(t *testing.T) {
	lines := contents(t, sample(t, "gguf"))
	if len(lines) != 34 {
		t.Errorf("got %d entries, want 34", len(lines))
	}
	for _, line := range lines {
		var kind, size int
		if _, err := fmt.Sscanf(line, "%d:%d=", &kind, &size); err != nil {
			t.Fatal(err)
		}
		if want := fmt.Sprintf("%d:%d=%x", kind, size, bytes.Repeat([]byte{byte(kind)}, size)); line != want {
			t.Errorf("got %s, want %s", line, want)
		}
	}
}

// ggufWith returns a file with a tensor "a" of the given type, and then the four bytes of "b".
func ggufWith(kind uint32, elements int) []byte {
	header := fields("GGUF", uint32(3), 2, 0, 1, "a", uint32(1), elements, kind, 0, 1, "b", uint32(1), 1, uint32(0), 64)
	return slices.Concat(header, make([]byte, -len(header)&31), make([]byte, 64), []byte("bbbb"))
}

// The gguf package, which wrote the sample, does not have this type.
func TestQ2_0(t *testing.T) {
	entries, err := index(ggufWith(42, 128))
	if err != nil || entries[0].Length != 2*18 {
		t.Errorf("got %+v, %v", entries, err)
	}
}

func TestAnUnreadableEntrySparesTheOthers(t *testing.T) {
	irpa := sample(t, "irpa")
	kindAt := int(uint64At(irpa, 40)) + 8
	for want, data := range map[string][]byte{
		"ggml type 200, which":         ggufWith(200, 64),
		"ggml type 31 (Q4_0_4_4)":      ggufWith(31, 64),
		"(Q4_0) comes in blocks of 32": ggufWith(2, 33),
		"overflows":                    ggufWith(0, 1<<62),
		"another file":                 patched(irpa, kindAt, uint32(3)),
		"entry type 9":                 patched(irpa, kindAt, uint32(9)),
	} {
		entries, err := index(data)
		if err != nil {
			t.Fatalf("%s: %v", want, err)
		}
		if first := entries[0].Err; first == nil || !strings.Contains(first.Error(), want) {
			t.Errorf("got %v, want %q", first, want)
		}
		if second := entries[1]; second.Err != nil || second.Length == 0 {
			t.Errorf("%s: the next entry is %+v", want, second)
		}
	}
}

func TestPaddedSafetensorsHeaders(t *testing.T) {
	const object = `{"a":{"data_offsets":[1,3]}}`
	for _, padding := range []string{"\x00\x00\x00", "   ", "\n", " \x00\r\n\x00\t ", strings.Repeat("\x00 ", 4096)} {
		for _, header := range []string{object + padding, padding + object + padding} {
			if got := contents(t, fields(len(header), header, "wxyz")); !slices.Equal(got, []string{"a=7879"}) {
				t.Errorf("%.60q: got %q", header, got)
			}
		}
	}
}

func TestChainedArchives(t *testing.T) {
	one := sample(t, "irpa")
	second := bytes.Replace(one, []byte{7, 7, 7}, []byte{9, 9, 9}, 1)
	got := contents(t, slices.Concat(patched(one, 16, len(one)), second))
	if want := slices.Concat(contents(t, one), contents(t, second)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRefusals(t *testing.T) {
	irpa := sample(t, "irpa")
	entry := int(uint64At(irpa, 40)) // A splat.
	link := fields("IRPA", uint32(0), 88, 88, 0, 0, 0, 0, 0, 0, 0, 0)
	json := func(header string) []byte { return fields(len(header), header, "data") }
	gguf := func(tensors, pairs int, rest ...any) []byte {
		return append(fields("GGUF", uint32(3), tensors, pairs), fields(rest...)...)
	}
	for _, c := range []struct {
		data []byte
		code status.Code
		text string
	}{
		{nil, status.InvalidArgument, "it is empty"},
		{[]byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\n"), status.InvalidArgument, "git lfs pull"},
		{[]byte("\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."), status.InvalidArgument, "pickle"},
		{[]byte("PK\x03\x04\x00\x00\x08\x08"), status.InvalidArgument, "PyTorch checkpoint"},
		{[]byte(`{"meta":{"total_size":1}}`), status.InvalidArgument, "it is JSON"},
		{patched(irpa, 4, uint32(1)), status.Unimplemented, "version 1.0"},
		{patched(irpa, 16, 1), status.OutOfRange, "links to one 1 bytes on"},
		{slices.Concat(link, patched(link, 16, -88)), status.OutOfRange, "at offset 88 links"},
		{patched(irpa, 16, 1024), status.InvalidArgument, "no .irpa header at offset 1024"},
		{bytes.Repeat(link, maxArchives+1), status.ResourceExhausted, "4096 .irpa headers"},
		{patched(irpa, 32, -1), status.ResourceExhausted, "1048576 parameters"},
		{patched(irpa, 32, 5), status.InvalidArgument, "entry 4 of 5"},
		{patched(irpa, 72, -1), status.OutOfRange, "the parameters' data"},
		{patched(irpa, 80, 4), status.InvalidArgument, `"b.weight" needs 8 bytes`},
		{patched(irpa, entry, 0), status.InvalidArgument, "entry 0 of 4"},
		{patched(irpa, entry, 64), status.InvalidArgument, "only 64 bytes"},
		{patched(irpa, entry+20, -1), status.InvalidArgument, "a key needs"},
		{patched(irpa, entry+84, "\x11"), status.InvalidArgument, "pattern of 17 bytes"},
		{fields(1<<30, "{}"), status.OutOfRange, "needs 1073741824"},
		{json(strings.Repeat(" ", 64)), status.InvalidArgument, "not JSON"},
		{json(strings.Repeat(" ", 64) + "[]"), status.InvalidArgument, "not a JSON object"},
		{json("{}\x00x"), status.InvalidArgument, "not JSON"},
		{make([]byte, 100), status.InvalidArgument, "match none"},
		{json(`{"a":`), status.InvalidArgument, "not JSON"},
		{json(`{"a":` + strings.Repeat("[", 1<<16)), status.InvalidArgument, "not JSON"},
		{json(`{"a":{"data_offsets":[2,1]}}`), status.InvalidArgument, `of parameter "a"`},
		{json(`{"a":{"data_offsets":[0,1,2]}}`), status.InvalidArgument, `of parameter "a"`},
		{json(`{"a":{"data_offsets":[-1,1]}}`), status.InvalidArgument, `of parameter "a"`},
		{json(`{"a":{"data_offsets":[0,5]}}`), status.OutOfRange, `"a" needs 5`},
		{fields("GGUF", uint32(1)), status.Unimplemented, "version 1"},
		{fields("GGUF", uint32(3<<24)), status.Unimplemented, "big-endian"},
		{gguf(-1, 0), status.ResourceExhausted, "1048576 parameters"},
		{gguf(0, -1), status.OutOfRange, "cut short"},
		{gguf(0, 1, 1<<20), status.ResourceExhausted, "a key has 1048576 bytes"},
		{gguf(0, 1, 0, uint32(9), uint32(10), 1<<61), status.OutOfRange, "cut short"},
		{gguf(0, 1, 0, uint32(9), strings.Repeat(string(fields(uint32(9), 1)), 20)), status.ResourceExhausted, "nests"},
		{gguf(0, 1, 17, "general.alignment", uint32(4), uint32(0)), status.InvalidArgument, "general.alignment"},
		{gguf(1, 0, 1, "a", uint32(2), 1<<32, 1<<32, uint32(0), 0), status.InvalidArgument, "overflows"},
		{gguf(1, 0, 1, "a", uint32(1), 1, uint32(0), -4), status.OutOfRange, `"a" needs 4`},
	} {
		if _, err := index(c.data); status.Of(err) != c.code || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %v (%v), want %v with %q", err, status.Of(err), c.code, c.text)
		}
	}
}

func TestTruncationIsNeverMisread(t *testing.T) {
	for _, format := range formats {
		data := sample(t, format)
		whole, _ := index(data)
		for size := 0; size < len(data); size += 3 {
			if got, err := index(data[:size]); err == nil {
				checkEntries(t, got, size)
				if !reflect.DeepEqual(got, whole) {
					t.Fatalf("%s cut to %d bytes gives %v", format, size, got)
				}
			}
		}
	}
}

// headerOnly is the start of a file, whose rest cannot be read.
type headerOnly []byte

func (h headerOnly) ReadAt(p []byte, offset int64) (int, error) {
	if offset+int64(len(p)) > int64(len(h)) {
		return 0, io.ErrNoProgress
	}
	return copy(p, h[offset:]), nil
}

func TestHugeFiles(t *testing.T) {
	const header = `{"big":{"dtype":"U8","shape":[8589934592],"data_offsets":[4294967296,12884901888]}}`
	got, err := Index(headerOnly(fields(len(header), header)), math.MaxInt64)
	if want := []Entry{{Key: "big", Offset: 1<<32 + 8 + int64(len(header)), Length: 1 << 33}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := Index(headerOnly(fields(1<<30, header)), math.MaxInt64); status.Of(err) != status.ResourceExhausted {
		t.Errorf("a header of 1 GiB gives %v", err)
	}
	if _, err := Index(headerOnly(fields(1000, header)), math.MaxInt64); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("a failed read gives %v", err)
	}
}

func checkEntries(t *testing.T, entries []Entry, size int) {
	t.Helper()
	for _, e := range entries {
		if e.Offset < 0 || e.Length < 0 || e.Splat == nil && e.Length > int64(size)-e.Offset {
			t.Fatalf("%+v lies outside %d bytes", e, size)
		}
	}
}

func FuzzIndex(f *testing.F) {
	for _, format := range formats {
		f.Add(sample(f, format))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := index(data)
		if status.Of(err) == status.Unknown {
			t.Fatalf("no code on %v", err)
		}
		checkEntries(t, entries, len(data))
	})
}
