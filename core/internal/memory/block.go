package memory

import (
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/sched"
)

// One word counts both kinds of reference to a block, so that the last of either is seen exactly once.
const (
	oneOwner = 1
	oneUse   = 1 << 32
)

// Block is one allocation, or one whole file.
//
// Its owners are whatever could still name it in new work: buffers, tensors and recordings. Its uses are the work that
// is queued on it. It is freed when it has neither. With uses and no owner it is retiring, and its memory may be given to
// a new block whose work comes after all of those uses.
type Block struct {
	segment *segment
	// Exactly one of span and file is set.
	span *span
	file *File
	refs atomic.Int64
	// Preserved is the count of hal.buffer.allocation.preserve, less that of discard.
	Preserved atomic.Int32
	// LastDetached is the ticket of the latest submission on the block whose caller does not wait for it.
	LastDetached atomic.Uint64
	size         int64
	recycled     bool
	queued       bool
	deallocated  atomic.Bool

	// mu guards the fields below, until the last owner has gone and they no longer change. It is taken last.
	mu sync.Mutex
	// lastUses has the latest use in each stream, unless there are uses that it does not know of.
	lastUses    sched.Clock
	unknownUses bool

	// The heap's lock guards this.
	retiring container.Node[*Block]
}

// newBlockLocked returns a block with one owner.
func (h *Heap) newBlockLocked(s *span, size int64) *Block {
	b := h.spareBlocks.take()
	b.segment = s.segment
	b.span = s
	b.refs.Store(oneOwner)
	b.size = size
	s.blocks++
	s.newest = b
	return b
}

// Retain adds an owner. The caller must be one already.
func (b *Block) Retain() { b.refs.Add(oneOwner) }

// Release drops an owner.
func (b *Block) Release() {
	for {
		refs := b.refs.Load()
		retires := refs%oneUse == oneOwner && refs >= oneUse && b.span != nil
		next := refs - oneOwner
		if retires {
			next += oneUse // This keeps the block from being freed until the heap has listed it.
		}
		if !b.refs.CompareAndSwap(refs, next) {
			continue
		}
		if retires {
			b.heap().retire(b)
			b.EndUse()
		} else if next == 0 {
			b.free()
		}
		return
	}
}

// BeginUse notes that work at a position uses the block, until EndUse. The caller must be an owner.
func (b *Block) BeginUse(at sched.Position) {
	if b.Constant() {
		b.refs.Add(oneUse)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	refs := b.refs.Add(oneUse)
	if onlyUse := refs < 2*oneUse; onlyUse {
		b.lastUses = sched.Clock{}
		b.unknownUses = false
	}
	known := at != (sched.Position{})
	if known {
		known = b.lastUses.Add(at)
	}
	if !known {
		b.unknownUses = true
	}
}

// EndUse undoes BeginUse.
func (b *Block) EndUse() {
	heap := b.heap()
	if b.refs.Add(-oneUse) == 0 {
		b.free()
	} else if heap != nil {
		heap.account.budget.noteRelease()
	}
}

func (b *Block) free() {
	if b.file != nil {
		b.segment.Close()
		return
	}
	heap := b.heap()
	heap.clearFreed(b)
	heap.free(b)
	heap.account.budget.noteRelease()
}

func (b *Block) owned() bool { return b.refs.Load()%oneUse != 0 }

// heap is nil for a file.
func (b *Block) heap() *Heap { return b.segment.heap }

// Recycled reports whether the block was given the memory of a retiring one.
func (b *Block) Recycled() bool { return b.recycled }

// ReadOnly reports whether the block is a file or a sealed constant.
func (b *Block) ReadOnly() bool { return b.segment.ReadOnly() }

// Constant reports whether the block is a file or a module's constant, sealed or not.
func (b *Block) Constant() bool { return b.file != nil || b.heap().constant }

// File returns the file that the block is, or nil.
func (b *Block) File() *File { return b.file }

// Owners returns how many owners the block has.
func (b *Block) Owners() int { return int(b.refs.Load() % oneUse) }

// Segment returns where the block lies.
func (b *Block) Segment() *link.Segment { return b.segment.Segment }

// Pool returns the block's owner, or nil for a file.
func (b *Block) Pool() *Pool {
	if b.file != nil {
		return nil
	}
	return b.heap().pool
}

// UsableBy reports whether the commands of a pool's device can name the block, without a copy.
// Only segments that are meant for it are lent to other devices, since a borrower's crash spoils them.
func (b *Block) UsableBy(p *Pool, inDispatch bool) bool {
	own := b.Pool() == p
	if b.segment.File == nil {
		return own
	}
	if inDispatch && p.private {
		return false
	}
	return own || b.ReadOnly() || b.heap().lendable
}

// Use is work for a barrier that keeps a block from reuse until it ends.
type Use struct{ Block *Block }

// Acquire implements [sched.Work].
func (u Use) Acquire(at sched.Position) { u.Block.BeginUse(at) }

// Release implements [sched.Work].
func (u Use) Release() { u.Block.EndUse() }

// Blocks implements [Holder].
func (u Use) Blocks(yield func(*Block) bool) { yield(u.Block) }
