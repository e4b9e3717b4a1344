package memory

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

// Holder is [sched.Work] that uses blocks.
type Holder interface {
	// Blocks yields each block as often as the work will call its EndUse.
	Blocks(yield func(*Block) bool)
}

// mostLastChances bounds how often an allocation that keeps losing memory to others runs Go's collector.
const mostLastChances = 16

// waiter is an allocation that waits for work to free memory. Only the smallest is woken by a release, and it wakes the
// next when it leaves: if the smallest does not fit, no other does.
type waiter struct {
	budget *Budget
	size   int64
	wake   chan struct{}
	// dropped is closed when the allocation's own device is gone.
	dropped <-chan struct{}

	// The budget's lock guards the rest.
	node container.Node[*waiter]
	// overLimit means that the bytes in use are what stands in the way, so that the budget can tell when it would fit.
	overLimit bool
	// lookAgainAt is the count of releases by which the work that it waits for has ended.
	lookAgainAt uint64
	// lastChanceUsed is cleared whenever the allocation would fit, even if another then gets the memory first.
	lastChanceUsed bool
	lastChances    int
}

func (b *Budget) addWaiter(size int64, dropped <-chan struct{}) *waiter {
	w := &waiter{budget: b, size: size, wake: make(chan struct{}, 1), dropped: dropped}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiters.Insert(&w.node, container.Key{Major: uint64(size)}, w)
	b.waiting.Add(1)
	return w
}

func (w *waiter) leave() {
	b := w.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiters.Remove(&w.node)
	b.waiting.Add(-1)
	if next := b.waiters.First(); next != nil {
		next.Value.signal()
	}
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// noteRelease tells the waiters that a block has been freed, or that work has let go of one.
func (b *Budget) noteRelease() {
	if b.waiting.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.releases++
	first := b.waiters.First()
	if first == nil {
		return
	}
	w := first.Value
	if w.fitsLocked() {
		w.lastChanceUsed = false
	}
	if w.dueLocked() {
		w.signal()
	}
}

// takeLastChance reports whether an allocation that no work will help may have one more try.
func (w *waiter) takeLastChance() bool {
	w.budget.mu.Lock()
	defer w.budget.mu.Unlock()
	if w.lastChanceUsed || w.lastChances == mostLastChances {
		return false
	}
	w.lastChanceUsed = true
	w.lastChances++
	return true
}

func (w *waiter) shortfallLocked() int64 { return w.size - (w.budget.limit - w.budget.inUseLocked()) }

func (w *waiter) fitsLocked() bool { return w.overLimit && w.shortfallLocked() <= 0 }

func (w *waiter) dueLocked() bool { return w.budget.releases >= w.lookAgainAt || w.fitsLocked() }

// await waits while work that needs no help from the application may free enough of the budget's memory.
// It reports whether the allocation is worth another try. overLimit says why the last one failed.
func (w *waiter) await(ctx context.Context, overLimit bool) (bool, error) {
	if err := status.FromContext(ctx); err != nil {
		return false, err
	}
	b := w.budget
	b.mu.Lock()
	shortfall := w.shortfallLocked()
	releases := b.releases
	accounts := slices.Collect(maps.Keys(b.accounts))
	b.mu.Unlock()
	if overLimit && shortfall <= 0 {
		return true, nil
	}

	needed := shortfall
	if shortfall <= 0 {
		// The system refused, or the free memory is scattered. Nobody can tell how much would do, but a trifle will not.
		needed = w.size / 8
	}
	freeable, uses := b.findFreeable(accounts, needed)

	b.mu.Lock()
	w.overLimit = shortfall > 0
	w.lookAgainAt = releases + uses
	due := w.dueLocked()
	eased := w.shortfallLocked() < shortfall
	b.mu.Unlock()
	switch {
	case freeable < needed:
		return eased && overLimit, nil
	case due:
		return true, nil
	}
	select {
	case <-w.wake:
		return true, nil
	case <-w.dropped:
		return true, nil // The next try gives the cause.
	case <-ctx.Done():
		return false, status.FromContext(ctx)
	}
}

// findFreeable adds up the budget's blocks that may be freed when work under way ends, until there are enough.
// That work will cause at least uses releases.
func (b *Budget) findFreeable(accounts []*Account, enough int64) (size int64, uses uint64) {
	seen := map[*span]bool{}
	// Accounts whose domains have merged show the same work, so a block's uses count only for the first that shows it.
	shownBy := map[*Block]*Account{}
	var visiting *Account
	visit := func(work sched.Work, callRunning bool) bool {
		holder, ok := work.(Holder)
		if !ok {
			return true
		}
		for block := range holder.Blocks {
			if block.span == nil || block.heap().account.budget != b {
				continue
			}
			if shownBy[block] == nil {
				shownBy[block] = visiting
			}
			if shownBy[block] == visiting {
				uses++
			}
			// A running call drops its own references after its work. Any other owner is the application, or a global.
			freeable := !block.owned() || callRunning && !block.Constant()
			if freeable && !seen[block.span] {
				seen[block.span] = true
				size += block.size
			}
		}
		return size < enough
	}
	for _, a := range accounts {
		if size < enough {
			visiting = a
			a.domain.VisitProgress(visit)
		}
	}
	return size, uses
}

// collector runs Go's collector for the sake of tensors that were never closed, whose size it cannot see.
type collector struct{ threshold atomic.Int64 }

func (c *collector) notePressure(inUse int64) {
	const floor = 512 << 20
	threshold := c.threshold.Load()
	if inUse > max(threshold, floor) && c.threshold.CompareAndSwap(threshold, 2*inUse) {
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
