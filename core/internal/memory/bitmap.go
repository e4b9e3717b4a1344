package memory

import "math/bits"

// bitmap is a set of numbers from 0. Each range is from first up to end.
type bitmap []uint64

func newBitmap(length int64) bitmap { return make(bitmap, (length+63)/64) }

// words yields the index and the mask of each word that a range touches.
func words(first, end int64) func(yield func(int64, uint64) bool) {
	return func(yield func(int64, uint64) bool) {
		for first < end {
			count := min(end-first, 64-first%64)
			if !yield(first/64, ^uint64(0)>>(64-count)<<(first%64)) {
				return
			}
			first += count
		}
	}
}

func (b bitmap) count(first, end int64) (total int64) {
	for i, mask := range words(first, end) {
		total += int64(bits.OnesCount64(b[i] & mask))
	}
	return total
}

func (b bitmap) add(first, end int64) {
	for i, mask := range words(first, end) {
		b[i] |= mask
	}
}

func (b bitmap) remove(first, end int64) {
	for i, mask := range words(first, end) {
		b[i] &^= mask
	}
}
