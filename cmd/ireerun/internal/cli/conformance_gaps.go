package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/sdk/conformance"
)

// describeGaps returns a line that says why a run proves little, or "" if it ran kernels and skipped less than a
// quarter of its checks.
func describeGaps(results []conformance.Result) string {
	var reasons []string
	for _, result := range results {
		if result.Outcome == conformance.Skipped {
			reasons = append(reasons, strings.Join(strings.Fields(result.Detail), " "))
		}
	}
	skipped := fmt.Sprintf("INCOMPLETE: %d of %d checks were skipped", len(reasons), len(results))
	if i := slices.IndexFunc(reasons, asksForKernels); i >= 0 {
		return fmt.Sprintf("%s, and no kernel was run, because %s", skipped, reasons[i])
	}
	if len(reasons) == 0 || 4*len(reasons) < len(results) {
		return ""
	}
	return fmt.Sprintf("%s, most often because %s; remove the cause of each skip, and run the suite again", skipped, commonest(reasons))
}

// asksForKernels spots the skip of a check for want of the suite's kernels, whose reason names the flag for them.
func asksForKernels(reason string) bool { return strings.Contains(reason, "--kernels") }

// commonest returns the first of the texts that occur most often.
func commonest(texts []string) string {
	counts := map[string]int{}
	for _, text := range texts {
		counts[text]++
	}
	return slices.MaxFunc(texts, func(a, b string) int { return counts[a] - counts[b] })
}
