//go:build !race

// The race detector makes a sync.Pool drop what it is given, so allocations cannot be counted under it.

package core_test

import (
	"testing"

	"github.com/ireerun/ireerun/core"
)

func TestAWarmCallAllocatesOnlyItsResults(t *testing.T) {
	m := load(t, open(t, localSync), digits)
	classify := function(t, m, "classify")
	image := must(m.Device().Upload(t.Context(), core.ArrayOf(seven, 8, 8)))(t)
	got := testing.AllocsPerRun(2000, func() {
		results, err := classify.Call(t.Context(), image)
		if err != nil {
			t.Fatal(err)
		}
		results.Close()
	})
	// One for each tensor, and one for the list of them.
	if want := len(classify.Outputs()) + 1; int(got) > want {
		t.Errorf("a call makes %v allocations, want at most %d", got, want)
	}
}
