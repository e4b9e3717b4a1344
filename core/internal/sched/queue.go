package sched

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/internal/status"
)

// Queue is the work for one plugin process. Submissions may complete in any order.
type Queue struct {
	domain      *Domain
	transport   Transport
	killTimeout time.Duration

	// cancelled counts the submissions in flight that have been cancelled. It changes only with the domain locked.
	cancelled atomic.Int32
	// completed counts completions. It changes only with the domain locked.
	completed atomic.Uint64
	// spinning is set while a caller has the transport's Spin, and guards spinner.
	spinning    atomic.Bool
	spinner     poller
	spinnerLook func() bool // It is made once, so that a wait allocates nothing.

	// The domain's lock guards the rest. Each operation is in the list for its state, oldest first.
	waiting, ready, sent container.List[*op]
	// window has each submission in flight at its id modulo the length.
	window     []*op
	lastID     uint64
	lastStream uint64
	// line is nil unless the device has several queues.
	line *line
	// lost is set once the plugin is gone, and gives each call its error.
	lost func(*Call) error
	// These are for the goroutine that watches. polledByCaller is set if a caller has polled since it last did.
	watching, dozing, polledByCaller bool
	// Callers that wait for room to submit work, by whether that work waits for anything.
	blockedChained, blockedFree container.List[chan struct{}]

	watchdog *time.Timer
	// calm is closed when a cancelled submission ends. It is nil unless someone waits for that.
	calm chan struct{}

	// These are reused, so that a warm call allocates nothing.
	submission  Submission
	completions []Completion
	running     []uint64
}

// NewQueue adds a queue that has at most window submissions in flight.
// It kills the plugin if cancelled work goes on for killTimeout.
func (d *Domain) NewQueue(transport Transport, window int, killTimeout time.Duration) *Queue {
	const streamBits = 40 // Streams are numbered by queue, so that devices share no counter.
	q := &Queue{domain: d, transport: transport, killTimeout: killTimeout, window: make([]*op, window)}
	q.spinnerLook = q.spinner.look
	s := d.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deviceDomains[d] = struct{}{}
	s.queueCount++
	q.lastStream = s.queueCount << streamBits

	g := d.lock()
	defer g.unlock()
	g.queues = append(g.queues, q)
	return q
}

// Len returns how many submissions are in flight.
func (q *Queue) Len() int {
	g := q.domain.lock()
	defer g.unlock()
	return q.sent.Len()
}

// Poll takes in whatever the plugin has finished.
func (q *Queue) Poll() {
	g := q.domain.lock()
	defer g.unlock()
	q.pollLocked(g)
}

// Fail fails all work of a plugin that is gone, and any that comes later, with what cause gives for its call.
// The transport must be broken already.
func (q *Queue) Fail(cause func(*Call) error) {
	g := q.domain.lock()
	defer g.unlock()
	q.lost = cause
	g.queues = slices.DeleteFunc(g.queues, func(other *Queue) bool { return other == q })
	for q.sent.Len() > 0 {
		o := q.sent.Front()
		q.completeLocked(g, o, cause(o.call))
	}
	for o := range q.waiting.All {
		g.failOp(o, cause(o.call))
	}
	g.propagate()
	q.wakeAllLocked()
}

func (q *Queue) findLocked(id uint64) *op {
	if o := *q.slotLocked(id); o != nil && o.id == id {
		return o
	}
	return nil
}

func (q *Queue) slotLocked(id uint64) **op { return &q.window[id%uint64(len(q.window))] }

// removeLocked takes o out of the list for its state.
func (q *Queue) removeLocked(o *op) {
	switch o.state {
	case waiting:
		q.waiting.Remove(&o.inQueue)
	case ready:
		q.ready.Remove(&o.inQueue)
	case sent:
		q.sent.Remove(&o.inQueue)
		*q.slotLocked(o.id) = nil
	case finished:
	}
}

// hasRoomLocked keeps the last part of the window from chained work, so that one caller's long chain cannot shut out
// the calls of others.
func (q *Queue) hasRoomLocked(chained bool) bool {
	limit := len(q.window)
	if chained {
		limit -= limit / 8
	}
	return q.sent.Len() < limit && q.ready.Len() == 0
}

// offerLocked sends work whose waits are reached, or lines it up.
func (q *Queue) offerLocked(g *graph, o *op) {
	if q.hasRoomLocked(false) {
		q.sendLocked(g, o)
		return
	}
	q.removeLocked(o)
	o.state = ready
	q.ready.PushBack(&o.inQueue, o)
}

func (q *Queue) sendLocked(g *graph, o *op) {
	if q.lost != nil {
		g.failOp(o, q.lost(o.call))
		return
	}
	id := q.lastID + 1
	for *q.slotLocked(id) != nil {
		id++
	}
	q.submission = Submission{ID: id, Call: o.call, Work: o.work}
	if o.pending > 0 {
		q.submission.After = o.after
	}
	if o.stateLock != nil {
		q.submission.Behind = o.stateLock.lastSubmissionLocked(q)
	}
	err := q.transport.Send(&q.submission)
	q.submission = Submission{}
	if err != nil {
		g.failOp(o, err)
		return
	}
	heldBack := o.state == ready || len(o.waits) > 0 && o.coveredBy == nil
	q.removeLocked(o)
	o.id = id
	o.state = sent
	q.lastID = id
	*q.slotLocked(id) = o
	q.sent.PushBack(&o.inQueue, o)
	if o.stateLock != nil {
		o.stateLock.noteSubmissionLocked(q, id)
	}
	g.releaseFollowers(o)
	// Otherwise the call is still running, and will poll for itself when it waits.
	if heldBack || o.call.ended || o.awaited() {
		q.watchLocked()
	}
}

// awaited reports whether anything waits on a timeline that o signals.
func (o *op) awaited() bool {
	for i := range o.debts {
		if !o.debts[i].Value.point.Semaphore.waits.Empty() {
			return true
		}
	}
	return false
}

func (q *Queue) pollLocked(g *graph) {
	q.completions = q.transport.Receive(q.completions[:0])
	for _, completion := range q.completions {
		q.completeLocked(g, q.findLocked(completion.ID), completion.Err)
	}
	clear(q.completions)
}

// completeLocked ends a submission, with the device's error if there is one.
func (q *Queue) completeLocked(g *graph, o *op, err error) {
	if o.cancelled() {
		q.endCancelledLocked()
	} else if o.err == nil {
		o.err = err
	}
	q.completed.Add(1)
	g.finish(o)
	// A dependent must have its cause before its own completion, which only says that it was skipped.
	g.propagate()
	for q.ready.Len() > 0 && q.sent.Len() < len(q.window) {
		q.sendLocked(g, q.ready.Front())
		g.propagate()
	}
	q.wakeSubmitterLocked()
}

// awaitRoomLocked unlocks the domain until the queue has room. It returns the graph, locked again.
func (q *Queue) awaitRoomLocked(ctx context.Context, g *graph, chained bool) (*graph, error) {
	blocked := &q.blockedFree
	if chained {
		blocked = &q.blockedChained
	}
	for !q.hasRoomLocked(chained) {
		if err := q.interruptionLocked(ctx); err != nil {
			return g, err
		}
		var place container.Element[chan struct{}]
		woken := make(chan struct{})
		blocked.PushBack(&place, woken)
		g.watch()
		g.unlock()
		select {
		case <-woken:
		case <-ctx.Done():
		}
		g = q.domain.lock()
		g.steps++
		blocked.Remove(&place)
	}
	return g, nil
}

// interruptionLocked returns why a caller must stop waiting for the queue, or nil.
func (q *Queue) interruptionLocked(ctx context.Context) error {
	if err := q.domain.scheduler.Err(); err != nil {
		return err
	}
	if err := status.FromContext(ctx); err != nil {
		return fmt.Errorf("%w while waiting for %s", err, q.transport.Describe(0))
	}
	return nil
}

// wakeSubmitterLocked wakes one caller for whom there is room. That one wakes the next, so none wakes in vain.
func (q *Queue) wakeSubmitterLocked() {
	switch {
	case q.blockedFree.Len() > 0 && q.hasRoomLocked(false):
		close(q.blockedFree.PopFront())
	case q.blockedChained.Len() > 0 && q.hasRoomLocked(true):
		close(q.blockedChained.PopFront())
	}
}

// wakeAllLocked makes everyone who waits for the queue look again.
func (q *Queue) wakeAllLocked() {
	for q.blockedFree.Len() > 0 {
		close(q.blockedFree.PopFront())
	}
	for q.blockedChained.Len() > 0 {
		close(q.blockedChained.PopFront())
	}
	q.announceCalmLocked()
}
