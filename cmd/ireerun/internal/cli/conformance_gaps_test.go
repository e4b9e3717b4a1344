package cli

import (
	"slices"
	"testing"

	"github.com/ireerun/ireerun/sdk/conformance"
)

func TestDescribeGaps(t *testing.T) {
	const again = "; remove the cause of each skip, and run the suite again"
	for _, c := range []struct {
		passed  int
		reasons []string
		want    string
	}{
		{0, nil, ""},
		{8, nil, ""},
		{4, []string{"too wide"}, ""},
		{3, []string{"too wide"}, "INCOMPLETE: 1 of 4 checks were skipped, most often because too wide" + again},
		{3, []string{"too wide", "too tall", "too tall"}, "INCOMPLETE: 3 of 6 checks were skipped, most often because too tall" + again},
		{20, []string{"too wide", "use\n--kernels"}, "INCOMPLETE: 2 of 22 checks were skipped, and no kernel was run, because use --kernels"},
	} {
		results := slices.Repeat([]conformance.Result{{Outcome: conformance.Passed}}, c.passed)
		for _, reason := range c.reasons {
			results = append(results, conformance.Result{Outcome: conformance.Skipped, Detail: reason})
		}
		if got := describeGaps(results); got != c.want {
			t.Errorf("%d passed, and skips for %q:\ngot  %q\nwant %q", c.passed, c.reasons, got, c.want)
		}
	}
}
