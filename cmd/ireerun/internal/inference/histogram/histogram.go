// Package histogram counts observations for the server's metrics.
package histogram

import (
	"slices"
	"sync"
)

// Histogram is safe for many goroutines.
type Histogram struct {
	// bounds are the upper ends of all buckets but the last.
	bounds []float64

	mu     sync.Mutex
	counts []int64
	sum    float64
}

// ForSeconds returns a histogram of times.
func ForSeconds() *Histogram {
	return withBounds(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
}

// ForCounts returns a histogram of small whole numbers.
func ForCounts() *Histogram { return withBounds(1, 2, 4, 8, 16, 32, 64, 128, 256) }

func withBounds(bounds ...float64) *Histogram {
	return &Histogram{bounds: bounds, counts: make([]int64, len(bounds)+1)}
}

// Observe counts a value.
func (h *Histogram) Observe(value float64) {
	i, _ := slices.BinarySearch(h.bounds, value)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts[i]++
	h.sum += value
}

// Snapshot returns the buckets' upper ends, their counts with one more for the values above them all, and the values' sum.
func (h *Histogram) Snapshot() (bounds []float64, counts []int64, sum float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.bounds, slices.Clone(h.counts), h.sum
}
