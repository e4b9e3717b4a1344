//go:build !linux && !darwin && !windows

package processor

import "runtime"

// Cores is how many threads can compute at once, up to limit.
func Cores(limit int) int { return min(runtime.NumCPU(), limit) }
