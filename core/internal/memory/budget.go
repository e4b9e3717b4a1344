package memory

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/hostmemory"
)

// Budget is a limit on memory, which several devices may share. It bounds two figures:
//
//   - the bytes in use, which are those of live blocks;
//   - the bytes held, which are the pages that blocks have touched and that have not been given back, and the whole of
//     any segment whose pages cannot be given back one by one.
//
// Shared memory is charged by the system only when touched, so without a budget a request that is too large would
// succeed, and later wake the kernel's out-of-memory killer.
type Budget struct {
	limit int64
	held  atomic.Int64
	// waiting is the number of waiters. While it is 0, freeing a block does not touch the budget.
	waiting   atomic.Int32
	collector collector

	// mu guards the fields below. No other lock is taken while it is held, and a warm call does not take it.
	mu       sync.Mutex
	accounts map[*Account]struct{}
	heaps    map[*Heap]struct{}
	waiters  container.Tree[*waiter] // By size.
	// releases counts the times that work has let go of a block, while there were waiters.
	releases uint64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget {
	return &Budget{limit: limit, accounts: map[*Account]struct{}{}, heaps: map[*Heap]struct{}{}}
}

var hostBudget = sync.OnceValue(func() *Budget { return NewBudget(hostmemory.Size() / 5 * 4) })

// HostBudget returns the default for host memory, which all runtimes of the process share. It is four fifths of the
// machine's memory, or of the cgroup's limit if that is lower. The rest is left for the processes and for mapped weights.
func HostBudget() *Budget { return hostBudget() }

// overdraft is how far the bytes held may pass the limit when nothing more can be given back. It pays for the unused
// parts of pages and segments, so that blocks which add up to the limit still fit.
func (b *Budget) overdraft() int64 { return b.limit/8 + 64<<10 }

// hold charges size more bytes as held, if they fit.
func (b *Budget) hold(size int64, mayOverdraw bool) bool {
	var allowance int64
	if mayOverdraw && b.inUse() <= b.limit {
		allowance = b.overdraft()
	}
	for {
		held := b.held.Load()
		if size-allowance > b.limit-held {
			return false
		}
		if b.held.CompareAndSwap(held, held+size) {
			return true
		}
	}
}

// trim frees every empty segment, and then unused pages until size more bytes fit under the limit.
func (b *Budget) trim(size int64) {
	b.mu.Lock()
	heaps := slices.Collect(maps.Keys(b.heaps))
	b.mu.Unlock()
	for _, h := range heaps {
		h.closeEmptySegments()
	}
	for _, h := range heaps {
		h.discardUnusedPages(func() bool { return size+2*pageSize <= b.limit-b.held.Load() })
	}
}

func (b *Budget) inUse() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.inUseLocked()
}

func (b *Budget) inUseLocked() (total int64) {
	for a := range b.accounts {
		total += a.inUse.Load()
	}
	return total
}

func (b *Budget) addHeap(h *Heap) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.heaps[h] = struct{}{}
}

func (b *Budget) removeHeap(h *Heap) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.heaps, h)
}

// Usage is an account's figures, in bytes.
type Usage struct{ InUse, Peak, Allocated, Limit int64 }

// Account is one device's part of a budget. It lasts across restarts.
type Account struct {
	budget *Budget
	// domain has the work that can hold the device's blocks.
	domain *sched.Domain

	inUse, peak, allocated atomic.Int64
}

// NewAccount adds a device to the budget.
func (b *Budget) NewAccount(domain *sched.Domain) *Account {
	a := &Account{budget: b, domain: domain}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts[a] = struct{}{}
	return a
}

// Close takes the account off its budget.
func (a *Account) Close() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	delete(a.budget.accounts, a)
}

// Usage returns the account's own figures.
func (a *Account) Usage() Usage {
	return Usage{InUse: a.inUse.Load(), Peak: a.peak.Load(), Allocated: a.allocated.Load(), Limit: a.budget.limit}
}

// reserve counts size more bytes as in use, if the account alone is then within the limit. The sum of all accounts
// needs no check here: it cannot pass the limit unless the bytes held do.
func (a *Account) reserve(size int64) bool {
	for {
		inUse := a.inUse.Load()
		if size > a.budget.limit-inUse {
			return false
		}
		if a.inUse.CompareAndSwap(inUse, inUse+size) {
			return true
		}
	}
}

// noteAllocated updates the figures for a new block.
func (a *Account) noteAllocated(size int64) {
	a.allocated.Add(size)
	inUse := a.inUse.Load()
	for peak := a.peak.Load(); inUse > peak; peak = a.peak.Load() {
		a.peak.CompareAndSwap(peak, inUse)
	}
}
