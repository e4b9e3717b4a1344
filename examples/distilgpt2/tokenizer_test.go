package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// In these files Ġ is a space, Ċ a newline, Ã© the two bytes of é, and ÂŃ those of a soft hyphen.
const (
	tinyVocabulary = `{"a": 0, "b": 1, "c": 2, "Ġ": 3, "Ċ": 4, "Ã": 5, "©": 6, "Â": 7, "Ń": 8, "#": 9,
		"bc": 10, "ab": 11, "Ġa": 12, "Ġabc": 13, "Ã©": 14, "aa": 15, "##": 16, "<|endoftext|>": 17}`
	tinyMerges = "#version: 0.2\nb c\nĠ a\na b\nĠa bc\nÃ ©\na a\n# #\n"
)

func load(t *testing.T, vocabulary, merges string) (*tokenizer, error) {
	t.Helper()
	folder := t.TempDir()
	for name, content := range map[string]string{"vocab.json": vocabulary, "merges.txt": merges} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return loadTokenizer(folder)
}

func TestEncode(t *testing.T) {
	tiny, err := load(t, tinyVocabulary, tinyMerges)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string][]int64{
		"":                 nil,
		"ab":               {11},
		"abc":              {0, 10}, // The rank decides, not the position.
		"aaa":              {15, 0},
		"a abc":            {0, 13},
		"a  a\n":           {0, 3, 12, 4},
		"é\u00ad":          {14, 7, 8},
		"\xc3":             {5},
		"##":               {16},
		"a<|endoftext|> a": {0, 17, 12},
	} {
		got, err := tiny.encode(text)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("encode(%q) = %v, %v; want %v", text, got, err, want)
		}
		var decoded strings.Builder
		for _, token := range got {
			decoded.WriteString(tiny.pieces[token])
		}
		if decoded.String() != text {
			t.Errorf("%q came back as %q", text, decoded.String())
		}
	}
	if _, err := tiny.encode("az"); err == nil || !strings.Contains(err.Error(), `"z"`) {
		t.Errorf("a byte that has no token gave %v", err)
	}
}

func TestSplitWords(t *testing.T) {
	for _, want := range [][]string{
		{"I", "'ll", " pay", " 12", ".", "50", " ?!"},
		{"a", "  ", " b", "   "},
		{"a", "\n\n", "\t", "b"},
		{"мир", "\u00a0", "!", "東京", "。🙂"},
	} {
		text := strings.Join(want, "")
		if got := splitWords(text); !slices.Equal(got, want) {
			t.Errorf("splitWords(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestDamagedFiles(t *testing.T) {
	if _, err := load(t, "[", tinyMerges); err == nil || !strings.Contains(err.Error(), "vocab.json") {
		t.Errorf("a damaged vocabulary gave %v", err)
	}
	if _, err := load(t, tinyVocabulary, "a b\nc\n"); err == nil || !strings.Contains(err.Error(), "merges.txt:2") {
		t.Errorf("damaged merges gave %v", err)
	}
}
