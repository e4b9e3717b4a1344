package simd

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// When avo runs out of registers it silently takes those that only AVX-512 has, which a newer CPU would not notice.
func TestAVX2UsesOnlyItsOwnRegisters(t *testing.T) {
	var source []byte
	for _, name := range []string{"vector_amd64.s", "tensor_amd64.s"} {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		source = append(source, text...)
	}
	foreign, checked := regexp.MustCompile(`\b([XY](1[6-9]|[23]\d)|Z\d+|K\d)\b`), 0
	for function := range strings.SplitSeq(string(source), "TEXT ·") {
		if name, body, _ := strings.Cut(function, "(SB)"); strings.HasSuffix(name, "AVX2") {
			checked++
			if foreign.MatchString(body) {
				t.Errorf("%s uses %s", name, foreign.FindString(body))
			}
		}
	}
	if checked == 0 {
		t.Error("found no function")
	}
}
