// Package budget bounds the memory that requests and their responses hold, all together.
//
// Under overload, memory goes to the work that is furthest along. A result comes before any new request. A large
// request gets all of its memory or none, so that many which have half arrived cannot starve each other.
package budget

import (
	"runtime"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
)

// Budget is a number of bytes to lend.
type Budget struct {
	limit int64

	// mu guards the fields below, and those of every lease.
	mu   sync.Mutex
	used int64
	// sending is the part of used that responses hold. It comes back without any work of a model.
	sending int64
	// growth is the most by which a recent result was larger than its inputs.
	growth int64
	// waiters are served in order.
	waiters []*waiter
	// garbage is what large leases have given back since Go's collector last ran for this budget.
	garbage int64
}

// New returns a budget of limit bytes.
func New(limit int64) *Budget { return &Budget{limit: limit} }

// Used returns the bytes that are lent.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Largest returns the most that one lease can hold under a limit. Large leases leave the last eighth alone, so that
// they cannot shut out small requests.
func Largest(limit int64) int64 { return limit - limit/8 }

func (b *Budget) isLarge(size int64) bool { return size > b.limit/256 }

// fitsLocked reports whether a lease could have size more bytes now.
func (b *Budget) fitsLocked(l *Lease, size int64) bool {
	if b.isLarge(l.held + size) {
		return size <= Largest(b.limit)-b.used
	}
	return size <= b.limit-b.used
}

func (b *Budget) overloadedLocked() error {
	return outcome.Overloaded.Errorf("the server is overloaded: requests hold %s of its max_request_memory of %s; try again later",
		Size(b.used), Size(b.limit))
}

// collectBefore runs Go's collector if a large allocation would otherwise bring the heap near twice the limit.
// Left to itself, the collector starts only after the allocation.
func (b *Budget) collectBefore(size int64) {
	if !b.isLarge(size) {
		return
	}
	b.mu.Lock()
	due := b.garbage > 0 && b.used+b.garbage > b.limit+b.limit/2
	if due {
		b.garbage = 0
	}
	b.mu.Unlock()
	if due {
		runtime.GC()
	}
}

// Lease is one request's part of a budget. It is safe for many goroutines.
type Lease struct {
	// BeforeGrow, if set, is called by Grow, and may wait for room. Set it before the lease is shared.
	BeforeGrow func(size int64)

	budget *Budget
	// held includes reserved, which is set aside for later calls of Grow.
	held, reserved  int64
	sending, closed bool
}

// Lease returns an empty lease, which must be closed.
func (b *Budget) Lease() *Lease { return &Lease{budget: b} }

// Grow takes size more bytes. It fails as TooLarge if they can never be had, and as Overloaded if not now.
func (l *Lease) Grow(size int64) error {
	if l.BeforeGrow != nil {
		l.BeforeGrow(size)
	}
	err := l.grow(size)
	if err == nil {
		l.budget.collectBefore(size)
	}
	return err
}

func (l *Lease) grow(size int64) error {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	fromReserve := min(size, l.reserved)
	more := size - fromReserve
	if err := l.checkLocked(more); err != nil {
		return err
	}
	if more > 0 && !b.fitsLocked(l, more) {
		return b.overloadedLocked()
	}
	l.reserved -= fromReserve
	l.addLocked(more)
	return nil
}

// checkLocked fails if the lease can never have size more bytes.
func (l *Lease) checkLocked(size int64) error {
	largest := Largest(l.budget.limit)
	switch {
	case l.closed:
		return errEnded()
	case size > largest-l.held:
		return outcome.TooLarge.Errorf("the request needs %s of the server's memory, and one request may have %s; "+
			"send less at a time, or raise max_request_memory",
			Size(l.held+size), Size(largest))
	}
	return nil
}

func errEnded() error { return outcome.Cancelled.Errorf("the request has ended") }

// addLocked takes size bytes, or gives them back if that is negative.
func (l *Lease) addLocked(size int64) {
	l.held += size
	l.budget.used += size
	if l.sending {
		l.budget.sending += size
	}
}

// Shrink gives back size of the bytes that Grow took.
func (l *Lease) Shrink(size int64) {
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	l.shrinkLocked(size)
}

func (l *Lease) shrinkLocked(size int64) {
	b := l.budget
	if l.closed {
		return
	}
	if b.isLarge(size) {
		b.garbage += size
	}
	l.addLocked(-size)
	b.serveWaitersLocked()
}

// Discard notes that the caller has dropped a buffer, for which it keeps the bytes.
func (l *Lease) Discard(size int64) {
	b := l.budget
	if !b.isLarge(size) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.garbage += size
}

// Close gives back everything.
func (l *Lease) Close() {
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	l.unreserveLocked()
	l.shrinkLocked(l.held)
	l.closed = true
}

// Size spells a number of bytes for a message.
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
