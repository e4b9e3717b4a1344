// Package offer has the names by which a native module offers its exports to providers. The guide is docs/kernels.md.
package offer

import (
	"strings"

	"github.com/ireerun/ireerun/core/hal"
)

const (
	prefix    = "offer_"
	labelMark = "__"
)

// Parse returns NAME for an export named offer_NAME or offer_NAME__LABEL. It reports false for any other.
func Parse(export string) (name string, ok bool) {
	rest, hasPrefix := strings.CutPrefix(export, prefix)
	name, _, _ = strings.Cut(rest, labelMark)
	if !hasPrefix || !ValidName(name) {
		return "", false
	}
	return name, true
}

// ValidName reports whether name is lower-case letters and digits, with single underscores between them.
func ValidName(name string) bool {
	for word := range strings.SplitSeq(name, "_") {
		if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
			return false
		}
	}
	return true
}

// Listing returns the entry of a provider's kernels which says that it takes the exports offered under name.
func Listing(name string) hal.Kernel { return hal.Kernel{Name: prefix + name} }
