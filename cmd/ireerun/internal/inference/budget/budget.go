// Package budget bounds the memory that requests and their responses hold, all together.
package budget

import (
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
)

// Budget is a number of bytes to lend.
type Budget struct {
	limit int64

	// mu guards used, and the held and closed fields of every lease.
	mu   sync.Mutex
	used int64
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

// Lease is one request's part of a budget. It is safe for many goroutines.
type Lease struct {
	budget *Budget
	held   int64
	closed bool
}

// Lease returns an empty lease, which must be closed.
func (b *Budget) Lease() *Lease { return &Lease{budget: b} }

// Grow takes size more bytes. It fails as TooLarge if they can never be had, and as Overloaded if not now.
func (l *Lease) Grow(size int64) error {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	largest := Largest(b.limit)
	ceiling := b.limit
	if l.held+size > b.limit/256 {
		ceiling = largest
	}
	switch {
	case l.closed:
		return outcome.Cancelled.Errorf("the request has ended")
	case size > largest-l.held:
		return outcome.TooLarge.Errorf("the request needs %s of the server's memory, and one request may have %s; "+
			"send less at a time, or raise max_request_memory",
			Size(l.held+size), Size(largest))
	case size > ceiling-b.used:
		return outcome.Overloaded.Errorf(
			"the server is overloaded: requests hold %s of its max_request_memory of %s; try again later",
			Size(b.used), Size(b.limit))
	}
	l.held += size
	b.used += size
	return nil
}

// Shrink gives back size of the bytes that Grow took.
func (l *Lease) Shrink(size int64) {
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	if !l.closed {
		l.held -= size
		l.budget.used -= size
	}
}

// Close gives back everything.
func (l *Lease) Close() {
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	l.budget.used -= l.held
	l.held = 0
	l.closed = true
}

// Size spells a number of bytes for a message.
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
