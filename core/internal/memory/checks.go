package memory

import "context"

// This file has what a pool does differently with guarded buffers, and with zeroed memory.

// guardedAlignment is the least that compiled kernels assume of a binding.
const guardedAlignment = 64

// Guarded reports whether each block has a segment of its own, which it ends with, and which goes when it is freed.
func (p *Pool) Guarded() bool { return p.guarded }

// reuses reports whether a block may take over the memory of a retiring one, content and all.
func (p *Pool) reuses() bool { return !p.guarded && !p.zeroed }

// spanSize returns how much of a segment a block takes.
func (p *Pool) spanSize(size int64) int64 {
	if p.guarded {
		return roundUp(max(size, 1), pageSize)
	}
	return roundUp(max(size, 1), Alignment)
}

// rangeOf returns the bytes of a new block.
func (p *Pool) rangeOf(b *Block, size int64) Range {
	if p.guarded {
		return Range{Block: b, Offset: b.span.end() - roundUp(size, guardedAlignment), Length: size}
	}
	return Range{Block: b, Offset: b.span.offset, Length: size}
}

// MarkQueued notes that the block came from queue.alloca. Only such a one is freed by queue.dealloca.
func (b *Block) MarkQueued() { b.queued = true }

// Deallocate notes that the module has freed the block, although it may still name it.
func (b *Block) Deallocate() {
	if b.queued && b.heap().pool.guarded {
		b.deallocated.Store(true)
	}
}

// Deallocated is only ever true with guarded buffers.
func (b *Block) Deallocated() bool { return b.deallocated.Load() }

// clearFreed zeroes host memory as soon as a block is freed, so that not even a stray read finds what it held.
func (h *Heap) clearFreed(b *Block) {
	mayBeReused := !h.constant && !h.pool.guarded
	if h.pool.zeroed && mayBeReused && b.segment.host != nil && b.segment.Err() == nil {
		clear(b.segment.host[b.span.offset:][:b.size])
	}
}

// clearNew zeroes memory that the host has not mapped when it is allocated. That is work to wait for, which freeing cannot do.
func (h *Heap) clearNew(ctx context.Context, b *Block) error {
	if !h.pool.zeroed || b.segment.host != nil {
		return nil
	}
	return Range{Block: b, Offset: b.span.offset, Length: b.size}.Clear(ctx)
}
