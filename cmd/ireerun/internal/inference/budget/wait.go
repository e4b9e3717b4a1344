package budget

import (
	"context"
	"slices"
	"time"
)

const (
	// MaxWaiters is how many requests may wait for memory. Any more are refused at once.
	MaxWaiters = 64
	// longestWait bounds that wait. Refusing sooner would only make clients send their bytes again.
	longestWait = 2 * time.Second
)

// waiter is a lease that waits for more bytes.
type waiter struct {
	lease    *Lease
	size     int64
	isResult bool
	// granted is closed once the lease has the bytes.
	granted chan struct{}
}

// Reserve sets aside size bytes for later calls of Grow, or as many as a lease may have. It may wait a little for them.
// A small size is not worth that, and is left to Grow.
func (l *Lease) Reserve(ctx context.Context, size int64) error {
	b := l.budget
	if !b.isLarge(size) {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiters) >= MaxWaiters {
		return b.overloadedLocked()
	}
	w := &waiter{lease: l, size: min(size, Largest(b.limit)-l.held), granted: make(chan struct{})}
	b.waiters = append(b.waiters, w)
	return b.awaitLocked(ctx, w)
}

// Unreserve gives back what Reserve has set aside and Grow has not taken.
func (l *Lease) Unreserve() {
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	l.unreserveLocked()
}

func (l *Lease) unreserveLocked() {
	l.addLocked(-l.reserved)
	l.reserved = 0
	l.budget.serveWaitersLocked()
}

// Exchange gives the lease size bytes for a result, in place of those for the inputs, which the caller drops next.
// It waits a little if responses that are being sent will free enough. It fails as Grow does.
func (l *Lease) Exchange(ctx context.Context, size int64) error {
	err := l.exchange(ctx, size)
	if err == nil {
		l.budget.collectBefore(size)
	}
	return err
}

func (l *Lease) exchange(ctx context.Context, size int64) error {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	inputs := l.held
	more := size - inputs
	if err := l.checkLocked(more); err != nil {
		return err
	}
	b.growth = max(more, b.growth-b.growth/16)
	switch {
	case more <= 0 || b.fitsLocked(l, more):
		l.addLocked(more)
	case !b.fitsLocked(l, more-b.sending):
		return b.overloadedLocked()
	default:
		w := &waiter{lease: l, size: more, isResult: true, granted: make(chan struct{})}
		b.waiters = slices.Insert(b.waiters, 0, w)
		if err := b.awaitLocked(ctx, w); err != nil {
			return err
		}
	}
	l.beginSendingLocked(inputs)
	return nil
}

// Pass is Exchange for another lease, with bytes that l already has.
func (l *Lease) Pass(to *Lease, size int64) error {
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	if to.closed {
		return errEnded()
	}
	inputs := to.held
	l.addLocked(-size)
	to.addLocked(size - inputs)
	to.beginSendingLocked(inputs)
	return nil
}

// beginSendingLocked notes that a lease is now for a result, and that its inputs are dropped.
func (l *Lease) beginSendingLocked(inputs int64) {
	b := l.budget
	if b.isLarge(inputs) {
		b.garbage += inputs
	}
	if !l.sending {
		l.sending = true
		b.sending += l.held
	}
	b.serveWaitersLocked()
}

// awaitLocked unlocks the budget while a waiter that is in its list waits.
func (b *Budget) awaitLocked(ctx context.Context, w *waiter) error {
	b.serveWaitersLocked()
	if slices.Contains(b.waiters, w) {
		b.mu.Unlock()
		select {
		case <-w.granted:
		case <-ctx.Done():
		case <-time.After(longestWait):
		}
		b.mu.Lock()
	}
	i := slices.Index(b.waiters, w)
	if i >= 0 {
		b.waiters = slices.Delete(b.waiters, i, i+1)
		b.serveWaitersLocked()
	}
	switch {
	case w.lease.closed:
		return errEnded()
	case i >= 0:
		return b.overloadedLocked()
	}
	return nil
}

func (b *Budget) serveWaitersLocked() {
	for len(b.waiters) > 0 {
		w := b.waiters[0]
		if !w.lease.closed {
			if !b.fitsLocked(w.lease, w.size) || !w.isResult && !b.leavesHeadroomLocked(w) {
				return
			}
			w.lease.addLocked(w.size)
			if !w.isResult {
				w.lease.reserved += w.size
			}
		}
		b.waiters = slices.Delete(b.waiters, 0, 1)
		close(w.granted)
	}
}

// leavesHeadroomLocked reports whether, with one more request, a result could still grow as recent ones did,
// once the responses have been sent. The headroom is at most half of what the request leaves, so one alone always gets in.
func (b *Budget) leavesHeadroomLocked(w *waiter) bool {
	largest := Largest(b.limit)
	headroom := min(b.growth, (largest-w.lease.held-w.size)/2)
	return b.used-b.sending+w.size+headroom <= largest
}
