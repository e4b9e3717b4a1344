// Package spell suggests the name that a user probably meant.
package spell

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	longestCompared = 256
	mostListed      = 8
	// mostWork bounds the pairs of letters that one search compares, since a module or a plugin may choose the names.
	mostWork = 1 << 25
)

// Nearest returns the candidate closest to name, or "" if none is close.
func Nearest(name string, candidates []string) string {
	if len(name) > longestCompared {
		return ""
	}
	best := ""
	bestDistance := len(name)/2 + 2
	work := 0
	for _, candidate := range candidates {
		if len(candidate) > longestCompared {
			continue
		}
		work += (1 + len(name)) * (1 + len(candidate))
		if work > mostWork {
			break
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if distance < bestDistance {
			best = candidate
			bestDistance = distance
		}
	}
	return best
}

// Hint ends a message about an unknown name: the nearest candidate, if any, and the choices.
func Hint(name string, candidates []string) string {
	if len(candidates) == 0 {
		return "there are none"
	}
	var listed []string
	for _, candidate := range candidates[:min(len(candidates), mostListed)] {
		if len(candidate) > longestCompared {
			candidate = candidate[:longestCompared] + "..."
		}
		listed = append(listed, candidate)
	}
	choices := strings.Join(listed, ", ")
	if more := len(candidates) - mostListed; more > 0 {
		choices += fmt.Sprintf(" and %d more", more)
	}
	if nearest := Nearest(name, candidates); nearest != "" {
		return fmt.Sprintf("did you mean %q? (available: %s)", nearest, choices)
	}
	return "available: " + choices
}
