package sched

import (
	"context"
	"time"
)

// A cancelled submission is overdue while nothing keeps the plugin from ending it: it is running, or it is the oldest
// in flight. One that merely queues behind slow work is harmless. The watchdog kills the plugin when a submission has
// been overdue for the whole timeout, or when the plugin is frozen with any cancelled one. The timeout is for a submission
// that has a core to itself, and stretches when it must share.

func (q *Queue) cancelLocked(o *op) {
	q.cancelled.Add(1)
	if q.lost != nil {
		return
	}
	q.transport.Cancel(o.id)
	q.watchLocked()
	q.longestOverdueLocked()
	if q.watchdog == nil {
		q.armWatchdogLocked(q.killTimeout)
	}
}

// endCancelledLocked notes that the plugin has ended a cancelled submission.
func (q *Queue) endCancelledLocked() {
	left := q.cancelled.Add(-1)
	if left == 0 && q.watchdog != nil {
		q.watchdog.Stop()
		q.watchdog = nil
	}
	q.announceCalmLocked()
}

// longestOverdueLocked starts the clock of each submission that is overdue. It returns the earliest of them, or nil.
func (q *Queue) longestOverdueLocked() *op {
	if q.sent.Len() == 0 {
		return nil
	}
	q.running = append(q.transport.Running(q.running[:0]), q.sent.Front().id)
	var longest *op
	for _, id := range q.running {
		o := q.findLocked(id)
		if o == nil || !o.cancelled() {
			continue
		}
		if o.overdueSince.IsZero() {
			o.overdueSince = time.Now()
		}
		o.crowding = max(o.crowding, q.transport.Crowding())
		if longest == nil || o.overdueSince.Before(longest.overdueSince) {
			longest = o
		}
	}
	return longest
}

func (q *Queue) armWatchdogLocked(delay time.Duration) {
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		g := q.domain.lock()
		defer g.unlock()
		q.pollLocked(g)
		if q.watchdog == timer {
			q.checkOverdueLocked()
		}
	})
	q.watchdog = timer
}

func (q *Queue) checkOverdueLocked() {
	left := q.killTimeout
	var culprit uint64
	if o := q.longestOverdueLocked(); o != nil {
		left = time.Duration(float64(q.killTimeout)*o.crowding) - time.Since(o.overdueSince)
		culprit = o.id
	}
	if left <= 0 || q.transport.Frozen() {
		q.transport.Kill(culprit)
		return
	}
	q.armWatchdogLocked(left)
}

// AwaitCalm waits while a cancelled submission is overdue. That either ends soon or gets the plugin killed, and a new
// call should not be caught in that.
func (q *Queue) AwaitCalm(ctx context.Context) error {
	for q.cancelled.Load() > 0 {
		calm, err := q.nextCalm(ctx)
		if calm == nil {
			return err
		}
		select {
		case <-calm:
		case <-ctx.Done():
		}
	}
	return nil
}

// nextCalm returns what to wait on, or nil if nothing is overdue or the wait must end.
func (q *Queue) nextCalm(ctx context.Context) (<-chan struct{}, error) {
	g := q.domain.lock()
	defer g.unlock()
	if q.longestOverdueLocked() == nil {
		return nil, nil
	}
	if err := q.interruptionLocked(ctx); err != nil {
		return nil, err
	}
	if q.calm == nil {
		q.calm = make(chan struct{})
	}
	return q.calm, nil
}

func (q *Queue) announceCalmLocked() {
	if q.calm != nil {
		close(q.calm)
		q.calm = nil
	}
}
