package spell

import (
	"slices"
	"strings"
	"testing"
)

func TestASearchAmongManyLongNamesGivesUp(t *testing.T) {
	name := strings.Repeat("a", 200)
	others := slices.Repeat([]string{strings.Repeat("b", 200)}, 1000)
	if got := Nearest(name, append(others[:10:10], name)); got != name {
		t.Errorf("among few, got %q", got)
	}
	if got := Nearest(name, append(others, name)); got != "" {
		t.Errorf("among many, got %q", got)
	}
}

func TestAHintHasOnlyTheStartOfALongName(t *testing.T) {
	if size := len(Hint("a", []string{strings.Repeat("b", 1<<20)})); size > 1000 {
		t.Errorf("the hint has %d bytes", size)
	}
}
