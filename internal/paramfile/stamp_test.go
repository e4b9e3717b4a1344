package paramfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func save(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "w.irpa")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAStampIsOneEmptyEntryThatReplacesAnEarlierOne(t *testing.T) {
	original := sample(t, "irpa")
	path := save(t, original)
	if _, err := ReadStamp(path); err == nil {
		t.Error("the sample has a stamp")
	}
	want := contents(t, original)
	for _, first := range []string{"a", "b"} {
		digest := Digest{first[0]}
		if err := Stamp(path, digest, nil); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadStamp(path); err != nil || got != digest {
			t.Errorf("got %x, %v; want %x", got, err, digest)
		}
	}
	want = append(want, "ireerun.module.v1.sha256:62"+strings.Repeat("0", 62)+"=")
	stamped, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got := contents(t, stamped); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if next := uint64At(stamped, 16); next != 0 {
		t.Errorf("the header links to one at %d, which stock IREE would misread", next)
	}
}

func TestStampingDropsUnusedParameters(t *testing.T) {
	original := sample(t, "irpa")
	path := save(t, original)
	dropped, _, _ := strings.Cut(contents(t, original)[0], "=")
	if err := Stamp(path, Digest{}, func(key string) bool { return key != dropped }); err != nil {
		t.Fatal(err)
	}
	stamped, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	want := contents(t, original)[1:]
	want = append(want, stampPrefix+strings.Repeat("0", 64)+"=")
	if got := contents(t, stamped); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyAWholeFileIsStamped(t *testing.T) {
	for _, data := range [][]byte{nil, sample(t, "irpa")[:100]} {
		path := save(t, data)
		if err := Stamp(path, Digest{}, nil); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("for %d bytes, got %v", len(data), err)
		}
		if after, _ := os.ReadFile(path); !slices.Equal(after, data) {
			t.Errorf("a file of %d bytes was changed", len(data))
		}
	}
}

func TestAMalformedKeyIsNoStamp(t *testing.T) {
	for _, digits := range []string{"", "00", strings.Repeat("x", 64), strings.Repeat("0", 66)} {
		if (Entry{Key: stampPrefix + digits}).IsStamp() {
			t.Errorf("%q is taken for a digest", digits)
		}
	}
}
