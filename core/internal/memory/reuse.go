package memory

import (
	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/core/internal/sched"
)

// This file reuses memory in stream order. A new block may share the span of a retiring one if all the old block's uses
// are certain to have ended before the new block's first. That adds no wait to either.

// mostCandidates bounds how many retiring blocks of one stream an allocation looks at.
const mostCandidates = 8

// retire lists a block that has lost its last owner, under the stream of its latest use.
func (h *Heap) retire(b *Block) {
	uses := b.lastUses.Positions()
	if b.unknownUses || len(uses) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.retiring.Insert(&b.retiring, container.Key{Major: uses[0].Stream, Minor: uint64(b.span.size)}, b)
}

// recycle returns a block in the span of a retiring one whose uses are all in after, or nil.
func (h *Heap) recycle(size int64, after *sched.Clock) *Block {
	if after == nil || len(after.Positions()) == 0 || !h.pool.reuses() {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil
	}
	for _, position := range after.Positions() {
		if old := h.findRetiringLocked(position.Stream, size, after); old != nil {
			h.retiring.Remove(&old.retiring)
			b := h.newBlockLocked(old.span, size)
			b.recycled = true
			return b
		}
	}
	return nil
}

// shrinkLocked frees what a recycled block does not need of its span, once the blocks before it have gone.
func (h *Heap) shrinkLocked(s *span) {
	b := s.newest
	if s.blocks != 1 || b == nil || b.size == s.size || b.retiring.Linked() {
		return
	}
	tail := h.spareSpans.take()
	*tail = span{segment: s.segment, offset: s.offset + b.size, size: s.size - b.size, previous: s, next: s.next}
	if tail.next != nil {
		tail.next.previous = tail
	}
	s.next = tail
	s.size = b.size
	h.unuseLocked(tail.size)
	h.freeSpanLocked(tail)
}

// findRetiringLocked returns a block whose span is at most twice the size.
func (h *Heap) findRetiringLocked(stream uint64, size int64, after *sched.Clock) *Block {
	node := h.retiring.Ceiling(container.Key{Major: stream, Minor: uint64(size)})
	for range mostCandidates {
		h.steps++
		if node == nil || node.Key().Major != stream || node.Value.span.size/2 > size {
			break
		}
		if old := node.Value; after.Covers(&old.lastUses) && old.segment.Err() == nil {
			return old
		}
		node = node.Next()
	}
	return nil
}
