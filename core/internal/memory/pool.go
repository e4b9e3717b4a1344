// Package memory allocates the memory of devices, reuses it in stream order, and keeps it within a budget.
//
// A [Pool] is the memory of one life of a device. Its heaps take segments from the system or from the plugin, and divide
// them into blocks. A [Range] is bytes of a block.
package memory

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/status"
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

// Allocator makes segments of a device's private memory.
type Allocator interface {
	Allocate(ctx context.Context, size int64) (*link.Segment, error)
}

// Importer makes segments of private memory out of shared memory, which the host can then map. The caller closes file.
type Importer interface {
	Import(ctx context.Context, file platform.File, size int64) (*link.Segment, error)
}

// Transfers queues the commands by which the host reaches a device's private memory.
type Transfers interface {
	Copy(step sched.Step, target, source Range) error
	Zero(step sched.Step, target Range) error
}

// Settings sets up a pool.
type Settings struct {
	// Device is the name that errors use.
	Device string
	// Account pays for the device's own memory, and StagingAccount for its host memory. They may be the same.
	Account, StagingAccount *Account
	// Allocator is nil if the device works on host memory.
	Allocator Allocator
	// Importer, unless it is nil, stands in for the Allocator, but for constants.
	Importer  Importer
	Transfers Transfers
	// Guarded and Zeroed are core.DeviceConfig's GuardBuffers and ZeroMemory.
	Guarded, Zeroed bool
}

// Pool is all the memory of one life of a device.
type Pool struct {
	device            string
	private           bool
	guarded, zeroed   bool
	allocator         Allocator
	importer          Importer
	transfers         Transfers
	ordinary, staging *Heap
	dropped           chan struct{}

	// mu guards the fields below. It is taken after a heap's lock, and before the budget's.
	mu    sync.Mutex
	heaps map[*Heap]struct{}
	loss  error
}

// NewPool returns an empty pool.
func NewPool(settings Settings) *Pool {
	p := &Pool{
		device:    settings.Device,
		private:   settings.Allocator != nil,
		guarded:   settings.Guarded,
		zeroed:    settings.Zeroed,
		allocator: settings.Allocator,
		importer:  settings.Importer,
		transfers: settings.Transfers,
		dropped:   make(chan struct{}),
		heaps:     map[*Heap]struct{}{},
	}
	p.ordinary = p.addHeap(&Heap{account: settings.Account, private: p.private})
	p.staging = p.addHeap(&Heap{account: settings.StagingAccount, lendable: true})
	return p
}

// Heap returns where blocks of a placement come from.
func (p *Pool) Heap(placement Placement) *Heap {
	if placement == Staging || placement == Shared && !p.private {
		return p.staging
	}
	return p.ordinary
}

// Allocate returns a block with undefined content that may be used at once.
func (p *Pool) Allocate(ctx context.Context, size int64, placement Placement) (Range, error) {
	return p.Heap(placement).Allocate(ctx, size, nil)
}

// NewConstantHeap returns a heap whose segments hold nothing else, so that they can be sealed.
func (p *Pool) NewConstantHeap() *Heap {
	return p.addHeap(&Heap{account: p.ordinary.account, private: p.private, constant: true})
}

// Transfers returns the way to queue copies on the pool's device.
func (p *Pool) Transfers() Transfers { return p.transfers }

// Trim frees the segments that are only being kept for reuse.
func (p *Pool) Trim() {
	for _, h := range p.currentHeaps() {
		h.closeEmptySegments()
	}
}

// Exhausted returns the error for a request of the device's that the system has no memory for.
func (p *Pool) Exhausted(requested int64, cause error) error {
	return p.ordinary.exhausted(requested, cause)
}

// Explain adds the device's figures to a plugin's report that it has no memory, and leaves other errors alone.
func (p *Pool) Explain(err error, requested int64) error {
	if !isShortage(err) {
		return err
	}
	return p.Exhausted(requested, err)
}

// Drop marks all the memory as lost. Blocks that are still held no longer count against the limit. It is called once.
func (p *Pool) Drop(loss error) {
	p.mu.Lock()
	p.loss = loss
	p.mu.Unlock()
	for _, h := range p.currentHeaps() {
		h.drop(loss)
	}
	close(p.dropped)
}

// Discard gives back the pages of dropped memory. That is slow, so it comes after the waiters have been woken.
func (p *Pool) Discard() {
	for _, h := range p.currentHeaps() {
		h.discard()
	}
}

// closedError is the error of an allocation from a closed heap.
func (p *Pool) closedError() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.loss == nil {
		return status.Errorf(status.FailedPrecondition, "the module's constants are sealed")
	}
	return fault.Interrupted(p.loss, nil)
}

func (p *Pool) addHeap(h *Heap) *Heap {
	h.pool = p
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.loss != nil {
		h.closed = true
		return h
	}
	p.heaps[h] = struct{}{}
	h.account.budget.addHeap(h)
	return h
}

func (p *Pool) removeHeap(h *Heap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.heaps, h)
}

func (p *Pool) currentHeaps() []*Heap {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.heaps))
}
