package memory

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"sync"
	"time"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// Alignment is that of every block that is not guarded.
	Alignment = 256
	// largeBlock is the size from which a block is worth the huge pages that it touches.
	largeBlock = 256 << 10
	// A size class doubles in steps of at most largestStep. A larger block gets a segment of its own size.
	largestStep = 64 << 20
	// idleTime is how long empty segments are kept once one of them has at least largestStep bytes.
	idleTime = 5 * time.Second
)

var errScattered = status.Errorf(status.ResourceExhausted,
	"the free memory is in pieces between blocks that are in use; close tensors, or raise the device's memory_limit")

// Heap divides segments of one kind into blocks, and pools them.
type Heap struct {
	pool    *Pool
	account *Account
	// private memory is the device's own. lendable memory may be used by other devices.
	private, lendable bool
	constant          bool

	// mu guards the fields below, and the heap's segments and spans. It is taken after a domain's lock, and before
	// that of a link, the pool or the budget.
	mu       sync.Mutex
	segments container.List[*segment]
	// Blocks of very different sizes do not share segments, so that a small one cannot keep a large segment held.
	small, large, outsize sizeClass
	dirty                 container.List[*span]
	retiring              container.Tree[*Block] // By stream, and then by size.
	recent                []*span
	spareSpans            spares[span]
	spareBlocks           spares[Block]
	inUse                 int64
	// A closed heap makes no blocks, and frees each segment with its last one. A dropped one is off the budget too.
	closed, dropped bool
	idleTimer       *time.Timer
	// steps counts the turns of every loop whose length depends on the load. Tests hold it to linear growth.
	steps int
}

// sizeClass is the segments for one range of block sizes.
type sizeClass struct {
	free     container.Tree[*span] // By size.
	empty    container.List[*segment]
	capacity int64
}

// heldWhole reports whether the heap's segments count in full from the start. Private memory cannot be given back page
// by page, and neither can memory that a device may have pinned, nor any on some systems.
func (h *Heap) heldWhole() bool { return h.private || h.lendable || !platform.Discards }

// wholeStep is the largest segment that is held whole and that several blocks are meant to share.
func (h *Heap) wholeStep() int64 {
	return roundUp(min(largestStep, h.account.budget.limit/16), Alignment)
}

func (h *Heap) classFor(size int64) *sizeClass {
	switch {
	case h.heldWhole() && size > h.wholeStep():
		return &h.outsize
	case size >= largeBlock:
		return &h.large
	default:
		return &h.small
	}
}

// segmentSize returns how much to add to a class that has no room for a block.
func (h *Heap) segmentSize(size, capacity int64) int64 {
	switch {
	case h.pool.guarded:
		return size
	case !h.heldWhole():
		return max(roundUp(size, platform.HugePage), min(capacity, largestStep))
	case h.constant && size >= largeBlock:
		return size // No later block would use the rest.
	case h.constant:
		return max(size, min(platform.HugePage, h.wholeStep()))
	case size > h.wholeStep():
		// Up to a sixteenth more, so that a size which creeps up does not need a new segment each time.
		return roundUp(size, max(Alignment, int64(1)<<bits.Len64(uint64(size))/32))
	default:
		return min(max(roundUp(size, platform.HugePage), capacity), h.wholeStep())
	}
}

// Allocate returns a block with undefined content. When memory is short, it waits while work may free enough.
//
// If after is not nil, the caller promises that nothing touches the block until the work in that clock has succeeded.
func (h *Heap) Allocate(ctx context.Context, size int64, after *sched.Clock) (Range, error) {
	if size < 0 || size > math.MaxInt64/2 {
		return Range{}, status.Errorf(status.ResourceExhausted, "cannot allocate %d bytes on device %s: the size has overflowed",
			uint64(size), h.pool.device)
	}
	block, err := h.try(ctx, size, after)
	if isShortage(err) && size <= h.account.budget.limit {
		block, err = h.retry(ctx, size, after)
	}
	if err != nil {
		return Range{}, err
	}
	if err := h.clearNew(ctx, block); err != nil {
		block.Release()
		return Range{}, err
	}
	return h.pool.rangeOf(block, size), nil
}

func isShortage(err error) bool { return err != nil && status.Of(err) == status.ResourceExhausted }

// retry tries until no work is left that could help, and Go's collector has not helped either.
func (h *Heap) retry(ctx context.Context, size int64, after *sched.Clock) (*Block, error) {
	budget := h.account.budget
	waiter := budget.addWaiter(h.pool.spanSize(size), h.pool.dropped)
	defer waiter.leave()
	for {
		block, shortage := h.try(ctx, size, after)
		outOfMemory, short := errors.AsType[*fault.OutOfMemory](shortage)
		if !short {
			return block, shortage
		}
		again, err := waiter.await(ctx, outOfMemory.Err == nil)
		if err != nil {
			return nil, fmt.Errorf("%w while waiting for work to free %s on device %s", err, fault.Bytes(size), h.pool.device)
		}
		if again {
			continue
		}
		if !waiter.takeLastChance() {
			return nil, shortage
		}
		budget.collector.collect() // This also gives a call whose work has just ended the time to let go.
	}
}

// try allocates without waiting for any work.
func (h *Heap) try(ctx context.Context, requested int64, after *sched.Clock) (*Block, error) {
	size, budget := h.pool.spanSize(requested), h.account.budget
	if block := h.recycle(size, after); block != nil {
		h.account.noteAllocated(size)
		return block, nil
	}
	if !h.account.reserve(size) {
		return nil, h.exhausted(requested, nil)
	}
	block, err := h.place(ctx, size, false)
	if isShortage(err) {
		budget.trim(size)
		block, err = h.place(ctx, size, true)
	}
	if err == nil {
		h.account.noteAllocated(size)
		return block, nil
	}
	overLimit := budget.inUse() > budget.limit
	h.account.inUse.Add(-size)
	switch {
	case !isShortage(err):
		return nil, err
	case overLimit:
		return nil, h.exhausted(requested, nil)
	default:
		return nil, h.exhausted(requested, err)
	}
}

// place finds or makes room for a block. As a last resort it asks for no more than it needs, and may overdraw.
func (h *Heap) place(ctx context.Context, size int64, lastResort bool) (*Block, error) {
	class := h.classFor(size)
	h.mu.Lock()
	if h.closed {
		h.mu.Unlock()
		return nil, h.pool.closedError()
	}
	if s := h.takeRecentLocked(size); s != nil {
		block := h.newBlockLocked(s, size)
		h.mu.Unlock()
		return block, nil
	}
	free := h.findSpanLocked(class, size)
	if free == nil {
		segmentSize := size
		if !lastResort {
			segmentSize = h.segmentSize(size, class.capacity)
		}
		h.closeSmallerSegmentsLocked(class, size)
		h.mu.Unlock()
		fresh, err := h.newSegment(ctx, segmentSize, lastResort)
		if err != nil {
			return nil, err
		}
		h.mu.Lock()
		free = h.adoptLocked(fresh, class, size)
		if free == nil {
			h.mu.Unlock()
			return nil, h.pool.closedError()
		}
	}
	if !h.holdPagesLocked(free.segment, free.offset, free.offset+size, lastResort) {
		if h.pool.guarded {
			h.closeSegmentLocked(free.segment)
		}
		h.mu.Unlock()
		return nil, errScattered
	}
	block := h.newBlockLocked(h.carveLocked(free, size), size)
	stretches := h.claimHugePagesLocked(block.span)
	h.mu.Unlock()
	if len(stretches) > 0 {
		block.segment.useHugePages(ctx, stretches)
	}
	return block, nil
}

// adoptLocked returns room for the block that a segment was made for, or nil if the heap has closed meanwhile.
// It frees the segment again if another caller, who also found no room, has made enough for both.
func (h *Heap) adoptLocked(fresh *segment, class *sizeClass, size int64) *span {
	var existing *span
	if !h.closed {
		existing = h.findSpanLocked(class, size)
	}
	added := h.addSegmentLocked(fresh, class)
	if h.closed || existing != nil {
		h.closeSegmentLocked(fresh)
		return existing
	}
	return added
}

// closeSmallerSegmentsLocked frees the empty segments that a class has outgrown.
func (h *Heap) closeSmallerSegmentsLocked(class *sizeClass, size int64) {
	for s := range class.empty.All {
		if s.Size < size {
			h.closeSegmentLocked(s)
		}
	}
}

func (h *Heap) newSegment(ctx context.Context, size int64, mayOverdraw bool) (*segment, error) {
	budget := h.account.budget
	var held int64
	if h.heldWhole() {
		held = size
		if !budget.hold(held, mayOverdraw) {
			return nil, errScattered
		}
	}
	s, err := h.obtainSegment(ctx, size)
	if err != nil {
		budget.held.Add(-held)
		return nil, err
	}
	s.held = held
	if !h.heldWhole() {
		s.touched = newBitmap(roundUp(size, pageSize) / pageSize)
	}
	budget.collector.notePressure(h.account.inUse.Load())
	return s, nil
}

func (h *Heap) obtainSegment(ctx context.Context, size int64) (*segment, error) {
	if !h.private {
		return newSharedSegment(size)
	}
	if h.pool.importer != nil && !h.constant {
		return newImportedSegment(ctx, h.pool.importer, size)
	}
	private, err := h.pool.allocator.Allocate(ctx, size)
	if err != nil {
		return nil, err
	}
	return &segment{Segment: private}, nil
}

// exhausted returns the error for a shortage. The cause is nil if the limit refused the request.
func (h *Heap) exhausted(requested int64, cause error) error {
	budget := h.account.budget
	return &fault.OutOfMemory{Device: h.pool.device, Requested: requested, InUse: budget.inUse(), Limit: budget.limit, Err: cause}
}

// Close ends a heap of constants: it makes no more blocks. With seal, plugins can no longer write to those it has.
func (h *Heap) Close(seal bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.closeEmptySegmentsLocked()
	// These are where the transient constants of an initializer were. The huge pages beside them stay whole.
	for free := range h.dirty.All {
		h.discardLocked(free, platform.HugePage)
	}
	if seal {
		for s := range h.segments.All {
			s.Seal()
		}
	}
}

// drop marks all of the heap's memory as lost, and takes it off the budget.
func (h *Heap) drop(loss error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.dropped = true
	h.account.inUse.Add(-h.inUse)
	h.inUse = 0
	for s := range h.segments.All {
		s.Lose(loss)
		h.unholdLocked(s, s.held)
	}
	if h.idleTimer != nil {
		h.idleTimer.Stop()
	}
	h.account.budget.removeHeap(h)
	h.account.budget.noteRelease()
}

// discard gives back the pages of a dropped heap.
func (h *Heap) discard() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closeEmptySegmentsLocked()
	for s := range h.segments.All {
		platform.Discard(s.host)
	}
}
