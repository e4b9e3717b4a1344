package paramfile

import (
	"bytes"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ireerun/ireerun/internal/status"
)

const savedIndex = `{
  "metadata": {"total_size": 12},
  "weight_map": {"é": "two.safetensors", "b": "one.safetensors", "a": "./one.safetensors"}
}
`

func shardsIn(text string) ([]Shard, error) {
	return Shards("models/index.json", strings.NewReader(text), int64(len(text)))
}

func TestAnIndexReadsTheSameHoweverItWasSaved(t *testing.T) {
	windows := strings.ReplaceAll(savedIndex, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	want := []Shard{{"models/one.safetensors", []string{"a", "b"}}, {"models/two.safetensors", []string{"é"}}}
	for _, text := range []string{savedIndex, windows, "\uFEFF" + windows, "\n  " + savedIndex, wide} {
		if got, err := shardsIn(text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestWeightsAreNoIndex(t *testing.T) {
	// The length of this header is spelled with a brace.
	braced := fields(int('{'), "{}"+strings.Repeat(" ", '{'-2))
	for _, data := range [][]byte{braced, sample(t, "irpa"), sample(t, "gguf"), nil} {
		if got, err := shardsIn(string(data)); got != nil || err != nil {
			t.Errorf("%.20q: got %v, %v", data, got, err)
		}
	}
}

func TestBadIndexes(t *testing.T) {
	var many strings.Builder
	for i := range maxShards {
		fmt.Fprintf(&many, `"%d": "%[1]d",`, i)
	}
	for _, c := range []struct {
		weightMap string
		code      status.Code
		text      string
	}{
		{`{"a": "x"`, status.InvalidArgument, "not JSON"},
		{`null`, status.InvalidArgument, "no weight_map"},
		{`{}`, status.InvalidArgument, "no weight_map"},
		{`["x"]`, status.InvalidArgument, "no weight_map"},
		{`{"a": 1}`, status.InvalidArgument, `a file for parameter "a"`},
		{`{"a": null}`, status.InvalidArgument, `a file for parameter "a"`},
		{`{"a": "x", "a": "y"}`, status.InvalidArgument, `both "x" and "y"`},
		{`{"a": "../x"}`, status.InvalidArgument, "outside the index's folder"},
		{`{"a": "sub/../../x"}`, status.InvalidArgument, "outside the index's folder"},
		{`{"a": "/x"}`, status.InvalidArgument, "outside the index's folder"},
		{`{` + many.String() + `"a": "x"}`, status.ResourceExhausted, "4096 shards"},
		{`{"` + strings.Repeat("k", maxKeyBytes+1) + `": "x"}`, status.ResourceExhausted, "a key has"},
	} {
		if _, err := shardsIn(`{"weight_map": ` + c.weightMap + `}`); status.Of(err) != c.code || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%.40s: got %v, want %v with %q", c.weightMap, err, c.code, c.text)
		}
	}
	if _, err := Shards("index.json", headerOnly(savedIndex), maxShardIndexBytes+1); status.Of(err) != status.ResourceExhausted {
		t.Errorf("an index over the limit gives %v", err)
	}
}

func FuzzShards(f *testing.F) {
	f.Add([]byte(savedIndex))
	f.Fuzz(func(t *testing.T, data []byte) {
		shards, err := Shards("index.json", bytes.NewReader(data), int64(len(data)))
		if status.Of(err) == status.Unknown {
			t.Fatalf("no code on %v", err)
		}
		for _, shard := range shards {
			if !filepath.IsLocal(shard.Path) {
				t.Fatalf("%q leaves the folder", shard.Path)
			}
		}
	})
}
