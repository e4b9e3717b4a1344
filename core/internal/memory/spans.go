package memory

import (
	"time"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/internal/platform"
)

// This file divides a heap's segments into spans, and joins them again. Each step takes logarithmic time.

// findSpanLocked returns the smallest free span that holds size bytes, or nil. Of equal ones it returns the first, so
// that a repeated call gets the same warm pages.
func (h *Heap) findSpanLocked(class *sizeClass, size int64) *span {
	if h.pool.guarded {
		return nil
	}
	for {
		h.steps++
		node := class.free.Ceiling(container.Key{Major: uint64(size)})
		if node == nil {
			return nil
		}
		s := node.Value
		if s.segment.Err() == nil {
			if class == &h.outsize && s.segment.Size > size+size/2 {
				return nil // The block would keep far more than itself from being given back.
			}
			return s
		}
		// A plugin that borrowed the segment has died.
		class.free.Remove(node)
		if s.wholeSegment() {
			h.closeSegmentLocked(s.segment)
		}
	}
}

func (h *Heap) listFreeLocked(s *span) {
	const offsetBits = 40
	s.segment.class.free.Insert(&s.free, container.Key{Major: uint64(s.size), Minor: s.segment.ID<<offsetBits + uint64(s.offset)}, s)
}

// carveLocked returns the first size bytes of a free span, as one that is in use.
func (h *Heap) carveLocked(free *span, size int64) *span {
	s := free.segment
	s.class.free.Remove(&free.free)
	s.class.empty.Remove(&s.inEmpty)
	h.inUse += size
	if free.size == size {
		h.dirty.Remove(&free.dirty)
		return free
	}
	used := h.spareSpans.take()
	used.segment = s
	used.offset = free.offset
	used.size = size
	used.previous = free.previous
	used.next = free
	if used.previous == nil {
		s.first = used
	} else {
		used.previous.next = used
	}
	free.previous = used
	free.offset += size
	free.size -= size
	h.listFreeLocked(free)
	return used
}

// free ends a block, and frees its span unless another block shares that.
func (h *Heap) free(b *Block) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.steps++
	h.retiring.Remove(&b.retiring)
	s := b.span
	if s.newest == b {
		s.newest = nil
	}
	*b = Block{}
	h.spareBlocks.give(b)
	s.blocks--
	if s.blocks > 0 {
		h.shrinkLocked(s)
		return
	}
	h.unuseLocked(s.size)
	if !h.keepRecentLocked(s) {
		h.freeSpanLocked(s)
	}
}

// unuseLocked takes bytes off those in use.
func (h *Heap) unuseLocked(size int64) {
	if !h.dropped {
		h.inUse -= size
		h.account.inUse.Add(-size)
	}
}

// freeSpanLocked joins a span that has no block to its free neighbours.
func (h *Heap) freeSpanLocked(s *span) {
	if next := s.next; next != nil && next.blocks == 0 {
		h.joinLocked(s, next)
	}
	if previous := s.previous; previous != nil && previous.blocks == 0 {
		h.joinLocked(previous, s)
		s = previous
	}
	h.listFreeLocked(s)
	h.markDirtyLocked(s)
	if s.wholeSegment() {
		h.noteEmptyLocked(s.segment)
	}
}

// joinLocked extends a free span over the one after it. The result is in no tree or list.
func (h *Heap) joinLocked(first, second *span) {
	for _, s := range [...]*span{first, second} {
		s.segment.class.free.Remove(&s.free)
		h.dirty.Remove(&s.dirty)
	}
	first.size += second.size
	first.next = second.next
	if first.next != nil {
		first.next.previous = first
	}
	h.spareSpans.give(second)
}

// addSegmentLocked returns the segment's one free span.
func (h *Heap) addSegmentLocked(s *segment, class *sizeClass) *span {
	s.heap = h
	s.class = class
	s.first = &span{segment: s, size: s.Size}
	class.capacity += s.Size
	class.empty.PushBack(&s.inEmpty, s)
	h.segments.PushBack(&s.inHeap, s)
	h.listFreeLocked(s.first)
	return s.first
}

// noteEmptyLocked keeps an empty segment for the next call, but a large one only for idleTime.
func (h *Heap) noteEmptyLocked(s *segment) {
	if h.closed || s.Err() != nil || h.pool.guarded {
		h.closeSegmentLocked(s)
		return
	}
	s.class.empty.PushBack(&s.inEmpty, s)
	switch {
	case s.Size < largestStep:
	case h.idleTimer == nil:
		h.idleTimer = time.AfterFunc(idleTime, h.closeEmptySegments)
	default:
		h.idleTimer.Reset(idleTime)
	}
}

func (h *Heap) closeEmptySegments() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closeEmptySegmentsLocked()
}

func (h *Heap) closeEmptySegmentsLocked() {
	h.freeRecentLocked()
	for _, class := range [...]*sizeClass{&h.small, &h.large, &h.outsize} {
		for s := range class.empty.All {
			h.closeSegmentLocked(s)
		}
	}
	h.forgetIfDoneLocked()
}

// closeSegmentLocked frees an empty segment.
func (h *Heap) closeSegmentLocked(s *segment) {
	h.steps++
	s.class.free.Remove(&s.first.free)
	s.class.empty.Remove(&s.inEmpty)
	s.class.capacity -= s.Size
	h.dirty.Remove(&s.first.dirty)
	h.segments.Remove(&s.inHeap)
	if s.touched != nil && s.held > 0 {
		platform.Discard(s.host) // A busy plugin may keep its mapping for a long time yet.
	}
	s.Close()
	h.unholdLocked(s, s.held)
	h.forgetIfDoneLocked()
}

func (h *Heap) forgetIfDoneLocked() {
	if h.closed && h.segments.Len() == 0 {
		h.pool.removeHeap(h)
		h.account.budget.removeHeap(h)
	}
}
