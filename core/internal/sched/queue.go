package sched

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Transport is a queue's way to its plugin. Every method but HasNews and Nap is called with the scheduler's lock held.
type Transport interface {
	// Send passes on op, which must be skipped if any of the earlier ones fails. It never blocks.
	Send(op *Op, after []uint64) error
	// Cancel asks the plugin to give up op.
	Cancel(op *Op)
	// HasNews reports whether Poll might find a completion, and Poll passes each to [Queue.Complete].
	HasNews() bool
	Poll()
	// Nap blocks the thread until there is news, or for at most limit.
	Nap(limit time.Duration)
	// Watch arranges for Poll to be called for as long as work is in flight.
	Watch()
	// Describe says what the plugin is doing, as a clause that starts with the device.
	Describe() string
	// Frozen reports whether the process has been stopped.
	Frozen() bool
	// GiveUp kills a plugin whose cancelled work does not end.
	GiveUp()
}

// Queue is the work that one plugin process has been sent. It completes in order.
type Queue struct {
	scheduler   *Scheduler
	transport   Transport
	killTimeout time.Duration

	sent, ready []*Op
	lastID      uint64
	lost        func(*Op) error
	progress    chan struct{}
	watchdog    *time.Timer
	cancelled   atomic.Int32
	attended    atomic.Bool // Guards spinner.
	spinner     wire.Spinner
}

// NewQueue adds a queue.
func (s *Scheduler) NewQueue(transport Transport, killTimeout time.Duration) *Queue {
	s.Lock()
	defer s.Unlock()
	q := &Queue{scheduler: s, transport: transport, killTimeout: killTimeout}
	s.queues = append(s.queues, q)
	return q
}

// Len returns how many submissions are in flight. Like Head, Completed, Complete and Lose, it needs the lock.
func (q *Queue) Len() int { return len(q.sent) }

// Head returns the oldest submission in flight, or nil.
func (q *Queue) Head() *Op {
	if len(q.sent) == 0 {
		return nil
	}
	return q.sent[0]
}

// Completed returns the id of the last submission that has completed.
func (q *Queue) Completed() uint64 { return q.lastID - uint64(len(q.sent)) }

// Complete ends the head, with the device's error if there is one.
func (q *Queue) Complete(err error) {
	op := q.sent[0]
	q.sent[0] = nil
	if len(q.sent) == 1 {
		q.sent = q.sent[:0]
	} else {
		q.sent = q.sent[1:]
	}
	if op.signalled {
		q.cancelled.Add(-1)
	} else if op.err == nil {
		op.err = err
	}
	q.scheduler.finish(op)
	for len(q.ready) > 0 && len(q.sent) < wire.Window {
		next := q.ready[0]
		if q.ready, next.state = q.ready[1:], waiting; next.err == nil {
			q.send(next)
		}
	}
	q.scheduler.propagate()
	q.announce()
}

// Lose fails all work of a plugin that is gone, and any that comes later, with what cause gives for each.
func (q *Queue) Lose(cause func(*Op) error) {
	s := q.scheduler
	q.lost = cause
	s.queues = slices.DeleteFunc(s.queues, func(other *Queue) bool { return other == q })
	for len(q.sent) > 0 {
		q.Complete(cause(q.sent[0]))
	}
	for op := s.first; op != nil; op = op.next {
		if op.queue == q {
			s.failOp(op, cause(op))
		}
	}
	s.propagate()
	if q.watchdog != nil {
		q.watchdog.Stop()
	}
}

// AwaitCalm waits while the plugin is busy with cancelled work. That either ends soon or gets the plugin killed,
// and a new call should not be caught in that.
func (q *Queue) AwaitCalm(ctx context.Context) error {
	if q.cancelled.Load() == 0 {
		return nil
	}
	q.scheduler.Lock()
	defer q.scheduler.Unlock()
	return q.await(ctx, func() bool { return len(q.sent) == 0 || !q.sent[0].signalled })
}

// AwaitInFlight calls enough after each completion of the work that is in flight now, until it is true.
func (s *Scheduler) AwaitInFlight(ctx context.Context, enough func() bool) error {
	s.Lock()
	defer s.Unlock()
	for _, q := range slices.Clone(s.queues) {
		last := q.lastID
		if err := q.await(ctx, func() bool { return q.Completed() >= last || enough() }); err != nil {
			return err
		}
	}
	return nil
}

// await drops the lock until done, which only a completion can make true.
func (q *Queue) await(ctx context.Context, done func() bool) error {
	s := q.scheduler
	for !done() {
		if err := s.Err(); err != nil {
			return err
		}
		if err := status.FromContext(ctx); err != nil {
			return fmt.Errorf("%w while waiting for %s", err, q.transport.Describe())
		}
		if q.progress == nil {
			q.progress = make(chan struct{})
		}
		progress := q.progress
		s.watch()
		s.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		s.Lock()
	}
	return nil
}

func (q *Queue) announce() {
	if q.progress != nil {
		close(q.progress)
		q.progress = nil
	}
}

func (q *Queue) hasRoom() bool { return len(q.sent) < wire.Window && len(q.ready) == 0 }

// offer sends an operation whose waits are reached, or lines it up.
func (q *Queue) offer(op *Op) {
	if !q.hasRoom() {
		op.state, q.ready = ready, append(q.ready, op)
		return
	}
	q.send(op)
}

func (q *Queue) send(op *Op) {
	s := q.scheduler
	if q.lost != nil {
		s.failOp(op, q.lost(op))
		return
	}
	if op.pending == 0 {
		op.after = op.after[:0]
	}
	op.ID = q.lastID + 1
	if err := q.transport.Send(op, op.after); err != nil {
		s.failOp(op, err)
		return
	}
	q.lastID, op.state, q.sent = op.ID, sent, append(q.sent, op)
	if s.sleepers > 0 || op.Call.ended || len(q.sent) == wire.Window || op.signals.awaited() {
		q.transport.Watch()
	}
}

func (q *Queue) cancel(op *Op) {
	q.cancelled.Add(1)
	if q.lost == nil {
		q.transport.Cancel(op)
		q.transport.Watch()
		if q.watchdog == nil || op == q.sent[0] {
			q.armWatchdog()
		}
	}
}

// armWatchdog kills the plugin only for cancelled work that it has held at the head for the whole timeout, or if it is
// frozen. Cancelled work that merely queues behind slow work is harmless.
func (q *Queue) armWatchdog() {
	var suspect uint64
	if q.sent[0].signalled {
		suspect = q.sent[0].ID
	}
	if q.watchdog != nil {
		q.watchdog.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(q.killTimeout, func() {
		q.scheduler.Lock()
		defer q.scheduler.Unlock()
		if q.watchdog != timer || q.lost != nil {
			return
		}
		q.transport.Poll()
		q.watchdog = nil
		switch {
		case q.cancelled.Load() == 0:
		case q.sent[0].ID == suspect || q.transport.Frozen():
			q.transport.GiveUp()
		default:
			q.armWatchdog()
		}
	})
	q.watchdog = timer
}
