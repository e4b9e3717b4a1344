package memory

import (
	"context"
	"os"
	"runtime"
	"sync"

	"github.com/ireerun/ireerun/internal/platform"
)

// This file keeps count of the pages that a heap holds, and gives them back.

var pageSize = int64(os.Getpagesize())

// holdPagesLocked charges the budget for the pages under some bytes of a segment, and reports whether they fit.
func (h *Heap) holdPagesLocked(s *segment, start, end int64, mayOverdraw bool) bool {
	if s.touched == nil {
		return true
	}
	firstPage, endPage := start/pageSize, roundUp(end, pageSize)/pageSize
	fresh := (endPage - firstPage - s.touched.count(firstPage, endPage)) * pageSize
	if fresh == 0 {
		return true
	}
	if !h.account.budget.hold(fresh, mayOverdraw) {
		return false
	}
	s.touched.add(firstPage, endPage)
	s.held += fresh
	return true
}

// unholdLocked takes bytes of a segment off the budget.
func (h *Heap) unholdLocked(s *segment, size int64) {
	s.held -= size
	h.account.budget.held.Add(-size)
}

func (h *Heap) markDirtyLocked(s *span) {
	if s.segment.touched != nil && !s.dirty.Linked() {
		h.dirty.PushBack(&s.dirty, s)
	}
}

// discardUnusedPages gives back the pages of free spans, those that have been free longest first, until enough is true.
func (h *Heap) discardUnusedPages(enough func() bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.dirty.Len() > 0 && !enough() {
		h.steps++
		h.discardLocked(h.dirty.PopFront(), pageSize)
	}
}

// discardLocked gives back the whole units in a free span.
func (h *Heap) discardLocked(free *span, unit int64) {
	s := free.segment
	start, end := roundUp(free.offset, unit), roundDown(free.end(), unit)
	if start >= end || h.dropped {
		return
	}
	pages := s.touched.count(start/pageSize, end/pageSize)
	if pages == 0 {
		return
	}
	platform.Discard(s.host[start:end])
	s.touched.remove(start/pageSize, end/pageSize)
	s.huge.remove(start/platform.HugePage, min(roundUp(end, platform.HugePage), s.Size)/platform.HugePage)
	h.unholdLocked(s, pages*pageSize)
}

// claimHugePagesLocked returns the stretches under a new block that should now get huge pages.
// One whose other pages do not fit in the budget goes without.
func (h *Heap) claimHugePagesLocked(used *span) (stretches [][]byte) {
	s := used.segment
	// A device with its own memory may have pinned these pages already, and they must then stay where they are.
	if used.size < largeBlock || h.pool.private {
		return nil
	}
	for start := roundDown(used.offset, platform.HugePage); start < used.end(); start += platform.HugePage {
		end, index := start+platform.HugePage, start/platform.HugePage
		if end > s.Size || s.huge.count(index, index+1) > 0 {
			continue
		}
		if !h.holdPagesLocked(s, start, end, false) {
			continue
		}
		s.huge.add(index, index+1)
		stretches = append(stretches, s.host[start:end])
		for other := used.previous; other != nil && other.end() > start; other = other.previous {
			h.markDirtyIfFreeLocked(other)
		}
		for other := used.next; other != nil && other.offset < end; other = other.next {
			h.markDirtyIfFreeLocked(other)
		}
	}
	return stretches
}

func (h *Heap) markDirtyIfFreeLocked(s *span) {
	if s.blocks == 0 {
		h.markDirtyLocked(s)
	}
}

// useHugePages backs stretches of the segment with huge pages. The time goes to zeroing them, which cores can share.
func (s *segment) useHugePages(ctx context.Context, stretches [][]byte) {
	const leastEach = 4
	workers := min(runtime.GOMAXPROCS(0), (len(stretches)+leastEach-1)/leastEach)
	var group sync.WaitGroup
	for worker := range workers {
		share := stretches[worker*len(stretches)/workers : (worker+1)*len(stretches)/workers]
		group.Go(func() {
			for i := 0; i < len(share) && ctx.Err() == nil && s.Err() == nil; i++ {
				platform.UseHugePages(share[i])
			}
		})
	}
	group.Wait()
}

// Both take a unit that is a power of two.
func roundUp(size, unit int64) int64   { return (size + unit - 1) &^ (unit - 1) }
func roundDown(size, unit int64) int64 { return size &^ (unit - 1) }
