package memory

import "slices"

// maxRecent is how many freed spans a heap sets aside.
const maxRecent = 16

// keepRecentLocked sets a small span aside for the next block of its size, and reports whether it has.
// That spares a repeated call from joining and splitting the same spans. Such a span counts as having a block.
func (h *Heap) keepRecentLocked(s *span) bool {
	if s.segment.class != &h.small || h.closed || h.lendable || h.pool.guarded {
		return false
	}
	s.blocks = 1 // This keeps the spans that are freed below from being joined to it.
	if len(h.recent) == maxRecent {
		h.freeRecentLocked()
	}
	h.recent = append(h.recent, s)
	return true
}

// takeRecentLocked returns a span of exactly size bytes that was set aside, or nil.
func (h *Heap) takeRecentLocked(size int64) *span {
	for i, s := range slices.Backward(h.recent) {
		if s.size == size {
			last := len(h.recent) - 1
			h.recent[i] = h.recent[last]
			h.recent = h.recent[:last]
			s.blocks = 0
			h.inUse += size
			return s
		}
	}
	return nil
}

func (h *Heap) freeRecentLocked() {
	for _, s := range h.recent {
		s.blocks = 0
		h.freeSpanLocked(s)
	}
	h.recent = h.recent[:0]
}
