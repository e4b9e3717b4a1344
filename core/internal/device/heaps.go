package device

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/plugin/shm"
)

// Placement is what a block is for.
type Placement int

// The placements.
const (
	// Ordinary memory is the device's own.
	Ordinary Placement = iota
	// Shared is Ordinary, but other devices that work on host memory can use it in place.
	Shared
	// Staging is host memory that every device can copy to and from.
	Staging
)

// heaps is all the memory of a session.
type heaps struct {
	ordinary, staging *Heap

	mu   sync.Mutex // Taken last.
	all  map[*Heap]struct{}
	gone bool
}

func (s *Session) makeHeaps(budget *memory.Budget) {
	s.heaps.all = map[*Heap]struct{}{}
	s.heaps.ordinary = s.heaps.add(&Heap{session: s, budget: budget, private: s.Info.Private})
	if s.Info.Private {
		budget = hostBudget()
	}
	s.heaps.staging = s.heaps.add(&Heap{session: s, budget: budget, lendable: true})
}

// Allocate returns a block with undefined content.
func (s *Session) Allocate(ctx context.Context, size int64, placement Placement) (Range, error) {
	if placement == Staging || placement == Shared && !s.Info.Private {
		return s.heaps.staging.Allocate(ctx, size)
	}
	return s.heaps.ordinary.Allocate(ctx, size)
}

// NewConstantHeap returns a heap whose segments hold nothing else, so that they can be sealed.
func (s *Session) NewConstantHeap() *Heap {
	return s.heaps.add(&Heap{session: s, budget: s.heaps.ordinary.budget, constant: true, private: s.Info.Private})
}

// Trim frees the memory that is only being kept for reuse.
func (s *Session) Trim() { s.heaps.trim() }

// bystander is the error for a call that finds its session gone.
func (s *Session) bystander() error {
	if loss, ok := errors.AsType[*fault.Loss](s.Err()); ok {
		return &fault.Loss{Crash: loss.Crash, Role: fault.Bystander}
	}
	return s.Err()
}

func (hs *heaps) add(h *Heap) *Heap {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h.closed, hs.all[h] = hs.gone, struct{}{}
	return h
}

func (hs *heaps) remove(h *Heap) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	delete(hs.all, h)
}

func (hs *heaps) each(visit func(*Heap)) {
	hs.mu.Lock()
	all := slices.Collect(maps.Keys(hs.all))
	hs.mu.Unlock()
	for _, h := range all {
		h.mu.Lock()
		visit(h)
		h.mu.Unlock()
	}
}

func (hs *heaps) trim() { hs.each((*Heap).closeEmpty) }

// drop marks all memory of a lost session as lost. Blocks that are still held no longer count against its limit.
func (hs *heaps) drop() {
	hs.mu.Lock()
	hs.gone = true
	hs.mu.Unlock()
	hs.each(func(h *Heap) {
		h.closed, h.dropped = true, true
		h.budget.Return(h.charged)
		for _, s := range h.segments {
			s.lost.CompareAndSwap(nil, h.session.lost.Load())
		}
		if h.trimmer != nil {
			h.trimmer.Stop()
		}
	})
}

// discard gives back the pages of dropped memory. That is slow, so it comes after the waiters have been woken.
func (hs *heaps) discard() {
	hs.each(func(h *Heap) {
		h.closeEmpty()
		for _, s := range h.segments {
			shm.Discard(s.host)
		}
	})
}

// collector runs Go's collector for the sake of tensors that were never closed, whose size it cannot see.
type collector struct{ threshold atomic.Int64 }

func (c *collector) notePressure(inUse int64) {
	const floor = 512 << 20
	if threshold := c.threshold.Load(); inUse > max(threshold, floor) && c.threshold.CompareAndSwap(threshold, 2*inUse) {
		go runtime.GC()
	}
}

// collect returns once the cleanups of unreachable tensors have had a fair chance to run.
func (c *collector) collect() {
	c.threshold.Store(0)
	for range 2 { // Cleanups run in no order, but those of one cycle are queued before those of the next.
		done := make(chan struct{})
		runtime.AddCleanup(new(*int), func(done chan struct{}) { close(done) }, done)
		runtime.GC()
		select {
		case <-done:
		case <-time.After(100 * time.Millisecond):
		}
	}
}
