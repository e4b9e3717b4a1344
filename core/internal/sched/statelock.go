package sched

import (
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/internal/status"
)

// StateLock admits one call at a time to a module's globals, in order of arrival. It is the scheduler's own, so that
// waiting for it is part of the deadlock search. The work of its calls runs in the order in which it is sent.
type StateLock struct {
	domain *Domain
	// visitFences shows the fences in the globals. It runs only on the goroutine of the call that holds the lock.
	visitFences func(func(Points))

	// The domain's lock guards the rest.
	holder  *Call
	waiters container.List[*lockWaiter]
	// stored has the unreached fences in the globals, which any later call might signal.
	stored  []*Semaphore
	retired bool
	latest  []latestSubmission
}

type lockWaiter struct {
	call    *Call
	granted chan struct{}
	place   container.Element[*lockWaiter]
}

// latestSubmission is the last that a queue was sent for a lock's calls.
type latestSubmission struct {
	queue *Queue
	id    uint64
}

// NewStateLock returns a lock for calls of the domain.
func (d *Domain) NewStateLock(visitFences func(func(Points))) *StateLock {
	return &StateLock{domain: d, visitFences: visitFences}
}

// Retire notes that no new call will see the globals.
func (l *StateLock) Retire() {
	g := l.domain.lock()
	defer g.unlock()
	l.retired = true
	g.replaceStoredFences(l, nil)
}

// Acquire waits for a state lock, which the call then holds until End.
func (c *Call) Acquire(l *StateLock) error {
	c.domain.merge(l.domain)
	waiter, err := c.joinLine(l)
	if waiter == nil {
		return err
	}
	c.addRunning(-1)
	defer c.addRunning(1)
	select {
	case <-waiter.granted:
	case <-c.domain.scheduler.life.Done():
	case <-c.Context.Done():
	}
	g := c.domain.lock()
	defer g.unlock()
	if c.hasLock == l {
		return nil
	}
	l.waiters.Remove(&waiter.place)
	c.wantsLock = nil
	if err := c.domain.scheduler.Err(); err != nil {
		return err
	}
	return fmt.Errorf("%w while waiting for the call to %s to end; a stateful module takes one call at a time",
		status.FromContext(c.Context), l.holder.name)
}

// joinLine takes the lock if it is free. Otherwise it returns the call's place in line, or why it may not wait.
func (c *Call) joinLine(l *StateLock) (*lockWaiter, error) {
	g := c.domain.lock()
	defer g.unlock()
	if l.holder == nil {
		l.holder = c
		c.hasLock = l
		return nil, nil
	}
	if c.inside(l.holder) {
		return nil, &fault.Deadlock{Chain: []string{fmt.Sprintf(
			"%s is called from within %s, but a stateful module takes one call at a time", c.name, l.holder.name)}}
	}
	waiter := &lockWaiter{call: c, granted: make(chan struct{})}
	l.waiters.PushBack(&waiter.place, waiter)
	c.wantsLock = l
	if l.holder.blocked != nil {
		g.suspect(l.holder.blocked) // It may be waiting for something that c owes.
	}
	return waiter, nil
}

// passLocked gives the lock to the next in line.
func (l *StateLock) passLocked() {
	l.holder.hasLock = nil
	l.holder = nil
	if l.waiters.Len() == 0 {
		return
	}
	next := l.waiters.PopFront()
	l.holder = next.call
	next.call.hasLock = l
	next.call.wantsLock = nil
	close(next.granted)
}

// findStoredFences brings l.stored up to date. A nil lock has no fences.
func (g *graph) findStoredFences(l *StateLock) {
	if l == nil || l.retired {
		return
	}
	var found []*Semaphore
	l.visitFences(func(points Points) {
		for _, p := range points {
			reached, err := p.state()
			debt := p.exactDebt()
			owedByWork := debt != nil && debt.Value.op != nil
			if !reached && err == nil && !owedByWork {
				found = append(found, p.Semaphore)
			}
		}
	})
	g.replaceStoredFences(l, found)
}

func (g *graph) replaceStoredFences(l *StateLock, stored []*Semaphore) {
	previous := l.stored
	l.stored = stored
	for _, s := range previous {
		s.storedIn = nil
	}
	for _, s := range stored {
		s.storedIn = l
	}
	for _, s := range previous {
		if s.storedIn == nil {
			g.suspectWaits(s)
		}
	}
}

// lastSubmissionLocked returns the latest submission of the lock's calls that q still has in flight, or 0.
func (l *StateLock) lastSubmissionLocked(q *Queue) uint64 {
	for _, latest := range l.latest {
		if latest.queue == q && q.findLocked(latest.id) != nil {
			return latest.id
		}
	}
	return 0
}

func (l *StateLock) noteSubmissionLocked(q *Queue, id uint64) {
	l.latest = slices.DeleteFunc(l.latest, func(latest latestSubmission) bool { return latest.queue == q })
	l.latest = append(l.latest, latestSubmission{q, id})
}
