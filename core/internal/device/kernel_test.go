package device

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/vm"
)

func TestAnswersAreBounded(t *testing.T) {
	var a answers
	for i := range 100_000 {
		a.add(strconv.Itoa(i), []uint64{uint64(i)})
		if got, ok := a.find(strconv.Itoa(i)); !ok || !slices.Equal(got, []uint64{uint64(i)}) {
			t.Fatalf("answer %d is %v", i, got)
		}
	}
	a.add(strings.Repeat("x", answerBytes), nil)
	if a.size > answerBytes || len(a.byKey) > answerBytes/64 {
		t.Errorf("it holds %d answers in %d bytes", len(a.byKey), a.size)
	}
}

func TestOnlyTheFirstMissingKernelsAreListed(t *testing.T) {
	imports := slices.Repeat([]vm.Import{{Name: strings.Repeat("x", 10_000), Signature: "0v_v"}}, 1000)
	if size := len(strings.Join(mismatches(imports, nil), "")); size > 30_000 {
		t.Errorf("the list has %d bytes", size)
	}
}
