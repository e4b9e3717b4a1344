package device

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// Alignment is that of every block.
	Alignment = 256
	// A heap doubles in steps of at most largestStep. A larger block gets a segment of its own size.
	largestStep = 64 << 20
	// Empty segments are kept for the next call, but one of at least largestStep only for idleTime.
	idleTime = 5 * time.Second
	// hugeBlock is the size from which a block is worth the huge pages that it touches.
	hugeBlock = 256 << 10
)

// Heap divides segments of one kind into blocks, and pools them.
type Heap struct {
	session  *Session
	budget   *memory.Budget
	private  bool
	lendable bool
	constant bool

	mu       sync.Mutex
	segments []*segment
	charged  int64
	// closed heaps make no blocks, and free each segment with its last one.
	closed, dropped bool
	trimmer         *time.Timer
}

// Allocate returns a block with undefined content. When memory is short it waits for work that might free some.
func (h *Heap) Allocate(ctx context.Context, size int64) (Range, error) {
	if size < 0 || size > math.MaxInt64-shm.HugePage {
		return Range{}, status.Errorf(status.ResourceExhausted, "cannot allocate %d bytes on device %s: the size has overflowed",
			uint64(size), h.session.Device.Name)
	}
	block, err := h.try(ctx, size)
	if status.Of(err) == status.ResourceExhausted && size <= h.budget.Binding().Limit {
		block, err = h.retry(ctx, size)
	}
	if err != nil {
		return Range{}, err
	}
	if size >= hugeBlock && !h.private {
		h.useHugePages(ctx, block)
	}
	return Range{Block: block, Offset: block.offset, Length: size}, nil
}

func (h *Heap) retry(ctx context.Context, size int64) (*Block, error) {
	set := h.session.set
	fits := func() bool {
		usage := h.budget.Binding()
		return roundUp(size, Alignment) <= usage.Limit-usage.InUse
	}
	enough := fits
	if fits() {
		enough = func() bool { return false } // The system refused, and only it knows how much would do.
	}
	if err := set.Scheduler.AwaitInFlight(ctx, enough); err != nil {
		return nil, err
	}
	if !enough() {
		set.collector.collect()
	}
	h.session.heaps.trim()
	return h.try(ctx, size)
}

func (h *Heap) try(ctx context.Context, size int64) (*Block, error) {
	rounded := roundUp(max(size, 1), Alignment)
	if !h.budget.Reserve(rounded) {
		return nil, h.exhausted(size, nil)
	}
	block, capacity, err := h.take(rounded, nil)
	if block == nil && err == nil {
		h.trim() // None of the empty segments was large enough.
		exact := roundUp(rounded, shm.HugePage)
		var fresh *segment
		fresh, err = h.grow(ctx, max(exact, min(capacity, largestStep)))
		if status.Of(err) == status.ResourceExhausted {
			fresh, err = h.grow(ctx, rounded)
		}
		if err == nil {
			block, _, err = h.take(rounded, fresh)
			h.session.set.collector.notePressure(h.budget.Usage().InUse)
		}
	}
	if err != nil {
		if h.budget.Return(rounded); status.Of(err) == status.ResourceExhausted {
			err = h.exhausted(size, err)
		}
	}
	return block, err
}

// take finds room in the heap, to which it first adds fresh if that is not nil. Failing that, it returns the capacity.
func (h *Heap) take(size int64, fresh *segment) (block *Block, capacity int64, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		if fresh != nil {
			fresh.close()
		}
		return nil, 0, h.session.bystander()
	}
	if fresh != nil {
		h.segments = append(h.segments, fresh)
	}
	for _, s := range h.segments {
		if capacity += s.size; s.lost.Load() != nil || fresh != nil && s != fresh {
			continue
		}
		if offset, ok := s.free.Take(size); ok {
			s.used, h.charged = s.used+size, h.charged+size
			block = blocks.Get().(*Block)
			block.segment, block.offset, block.size = s, offset, size
			block.refs.Store(1)
			return block, 0, nil
		}
	}
	return nil, capacity, nil
}

func (h *Heap) grow(ctx context.Context, size int64) (*segment, error) {
	s := &segment{id: h.session.set.newID(), size: size, heap: h, free: memory.NewFreeList(size)}
	if h.private {
		l := h.session.driver
		if err := l.request(ctx, wire.MethodAllocate, s.id, wire.AllocateRequest{ID: s.id, Size: size}, nil); err != nil {
			return nil, err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.segments != nil {
			l.segments[s] = struct{}{}
			s.share(l)
		}
		return s, nil
	}
	var err error
	if s.file, err = shm.Create(size); err == nil {
		s.host, err = shm.Map(s.file, size, true)
	}
	if errors.Is(err, syscall.EFBIG) {
		err = fmt.Errorf("%w; the limit on file sizes (ulimit -f) also bounds shared memory", err)
	}
	if err != nil {
		s.close()
		return nil, status.Errorf(status.ResourceExhausted, "%w", err)
	}
	return s, nil
}

// useHugePages extends the huge part of a segment over a new block. Segments fill from the start, so little is wasted.
func (h *Heap) useHugePages(ctx context.Context, block *Block) {
	const step = 4 * shm.HugePage
	s := block.segment
	end := min(roundUp(block.offset+block.size, shm.HugePage), s.size&^(shm.HugePage-1))
	h.mu.Lock()
	start := s.huge
	s.huge = max(start, end)
	h.mu.Unlock()
	// A device with its own memory may have pinned these pages already, and they must then stay where they are.
	if start >= end || h.session.Info.Private {
		return
	}
	// The time goes to zeroing the pages, which cores can share.
	var group sync.WaitGroup
	workers := min(int64(runtime.GOMAXPROCS(0)), (end-start+step-1)/step)
	for worker := range workers {
		group.Go(func() {
			for at := start + worker*step; at < end && ctx.Err() == nil; at += workers * step {
				shm.UseHugePages(s.host[at:min(at+step, end)])
			}
		})
	}
	group.Wait()
}

func (h *Heap) exhausted(requested int64, cause error) error {
	usage := h.budget.Binding()
	return &fault.OutOfMemory{Device: h.session.Device.Name, Requested: requested, InUse: usage.InUse, Limit: usage.Limit, Err: cause}
}

func (h *Heap) free(block *Block) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := block.segment
	s.free.Give(block.offset, block.size)
	if s.used -= block.size; !h.dropped {
		h.charged -= block.size
		h.budget.Return(block.size)
	}
	switch {
	case s.used > 0:
	case h.closed || s.lost.Load() != nil:
		h.closeEmpty()
	case s.size >= largestStep && h.trimmer == nil:
		h.trimmer = time.AfterFunc(idleTime, h.trim)
	case s.size >= largestStep:
		h.trimmer.Reset(idleTime)
	}
}

// trim frees the empty segments.
func (h *Heap) trim() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closeEmpty()
}

func (h *Heap) closeEmpty() {
	h.segments = slices.DeleteFunc(h.segments, func(s *segment) bool {
		if s.used == 0 {
			s.close()
		}
		return s.used == 0
	})
	if h.closed && len(h.segments) == 0 {
		h.session.heaps.remove(h)
	}
}

// Close ends a heap of constants: it makes no more blocks. With seal, plugins can no longer write to those it has.
func (h *Heap) Close(seal bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.closeEmpty()
	for _, s := range h.segments {
		if seal {
			s.seal()
		}
		if s.host != nil {
			// This is where the transient constants of an initializer were. The rest is never used again.
			for _, span := range s.free.Spans() {
				const page = shm.HugePage
				if start, end := roundUp(span.Offset, page), (span.Offset+span.Length)&^(page-1); start < end {
					shm.Discard(s.host[start:end])
				}
			}
		}
	}
}

func roundUp(size, unit int64) int64 { return (size + unit - 1) &^ (unit - 1) }
