package sched

import (
	"slices"
	"sync/atomic"

	"github.com/ireerun/ireerun/internal/status"
)

// maxUnfinished bounds the operations that wait on the host, which back-pressure cannot.
const maxUnfinished = 1 << 20

const maxSpare = 256

// Work is what an operation holds until it has ended and no device can touch it.
type Work interface{ Release() }

// Op is a step that waits on some points and then signals others: work for a queue, a barrier, or a blocked caller.
type Op struct {
	// ID is its number on its queue, once sent.
	ID   uint64
	Work Work
	Call *Call

	queue           *Queue // Nil if there is nothing to send.
	waits, signals  Points
	origin          Origin
	pending         int // Waits not yet reached.
	err             error
	state           opState
	signalled       bool
	previous, next  *Op
	liveIn, visited uint64 // Epochs of the deadlock search.

	// covered means that every pending wait is owed by the submissions in after, which are all on one queue.
	covered bool
	on      *Queue
	after   []uint64

	// These are for a blocked caller.
	blocking, timed bool
	done            atomic.Bool
	wake            chan struct{}
}

type opState uint8

const (
	waiting opState = iota
	ready           // Its waits are reached, but its queue is full.
	sent
	finished
)

// newOp returns a blank operation. Ending one does not free it at once: see recycle.
func (s *Scheduler) newOp(c *Call, wait, signal Points, origin Origin) *Op {
	var op *Op
	if n := len(s.spare); n > 0 {
		op, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		op = new(Op)
	}
	op.Call, op.waits, op.signals, op.origin = c, wait, signal, origin
	return op
}

// recycle is for a finished operation that neither the due list nor a blocked caller still looks at.
func (s *Scheduler) recycle(op *Op) {
	if len(s.spare) < maxSpare {
		*op = Op{after: op.after[:0]}
		s.spare = append(s.spare, op)
	}
}

// enqueue takes over op's work, whatever it returns. A failed wait is no error here: it travels on to the signals.
func (s *Scheduler) enqueue(op *Op) error {
	err := s.Err()
	if err == nil {
		err = op.signals.checkUnreached()
	}
	if err == nil && s.count >= maxUnfinished {
		err = status.Errorf(status.ResourceExhausted, "%d operations are waiting for their fences, which is the limit", s.count)
	}
	if err != nil {
		if op.Work != nil {
			op.Work.Release()
		}
		return err
	}
	op.Call.handOver(op.signals)
	for _, p := range op.signals {
		p.Semaphore.debts = insertClaim(p.Semaphore.debts, claim{value: p.Value, op: op})
	}
	op.Call.outstanding++
	s.admit(op)
	switch q := op.queue; {
	case op.err != nil || op.pending == 0:
	case op.covered && q == nil:
	case op.covered && q == op.on && q.hasRoom():
		q.send(op)
	default:
		op.covered = false
		s.watch()
		if op.signals.couldCloseCycle() {
			s.breakDeadlocks()
		}
	}
	s.propagate()
	return nil
}

// admit starts op waiting.
func (s *Scheduler) admit(op *Op) {
	if op.previous = s.last; s.last == nil {
		s.first = op
	} else {
		s.last.next = op
	}
	s.last = op
	s.count++
	op.covered = true
	for _, p := range op.waits {
		reached, err := p.state()
		if err != nil {
			s.failOp(op, err)
			return
		}
		if !reached {
			op.pending++
			p.Semaphore.waiters = insertClaim(p.Semaphore.waiters, claim{value: p.Value, op: op})
			op.covered = op.covered && op.cover(p)
		}
	}
	if op.pending == 0 {
		s.due = append(s.due, op)
	}
	op.covered = op.covered && len(op.after) > 0
}

// cover adds the sent operations that will reach p, looking through barriers. It fails if they are not on one queue.
func (op *Op) cover(p Point) bool {
	debt, _ := p.debtor()
	debtor := debt.op
	if debtor == nil || debtor == op || debtor.state != sent && (debtor.queue != nil || !debtor.covered) {
		return false
	}
	on, earlier := debtor.on, debtor.after
	if debtor.state == sent {
		on, earlier = debtor.queue, []uint64{debtor.ID}
	}
	if op.on != nil && op.on != on {
		return false
	}
	op.on = on
	for _, id := range earlier {
		if id > on.Completed() && !slices.Contains(op.after, id) {
			op.after = append(op.after, id)
		}
	}
	return true
}

// failOp gives op its first cause. The effects follow in propagate.
func (s *Scheduler) failOp(op *Op, cause error) {
	if op.err == nil && op.state != finished {
		op.err = cause
		s.due = append(s.due, op)
	}
}

func (s *Scheduler) propagate() {
	for i := 0; i < len(s.due); i++ {
		switch op := s.due[i]; {
		case op.state == finished:
		case op.state == sent:
			if op.err != nil && !op.signalled {
				s.signalFrom(op) // Its waiters need not wait for the device to notice.
				op.queue.cancel(op)
			}
		case op.err != nil || op.queue == nil:
			s.finish(op)
		case op.state == waiting:
			op.queue.offer(op)
		}
	}
	s.due = s.due[:0]
	for _, op := range s.ended {
		s.recycle(op)
	}
	s.ended = s.ended[:0]
}

func (s *Scheduler) signalFrom(op *Op) {
	op.signalled = true
	for _, p := range op.signals {
		p.Semaphore.debts = removeClaim(p.Semaphore.debts, claim{value: p.Value, op: op})
	}
	if op.err != nil && !op.blocking {
		op.Call.noteFailure(op.err)
	}
	s.settle(op.signals, op.err)
}

func (s *Scheduler) finish(op *Op) {
	if !op.signalled {
		s.signalFrom(op)
	}
	if op.pending > 0 {
		for _, p := range op.waits {
			p.Semaphore.waiters = removeClaim(p.Semaphore.waiters, claim{value: p.Value, op: op})
		}
	}
	if op.previous == nil {
		s.first = op.next
	} else {
		op.previous.next = op.next
	}
	if op.next == nil {
		s.last = op.previous
	} else {
		op.next.previous = op.previous
	}
	s.count--
	if op.state == ready {
		op.queue.ready = slices.DeleteFunc(op.queue.ready, func(other *Op) bool { return other == op })
	}
	op.state, op.previous, op.next = finished, nil, nil
	if op.Work != nil {
		op.Work.Release()
		op.Work = nil
	}
	if !op.blocking {
		op.Call.noteFinished()
		s.ended = append(s.ended, op)
		return
	}
	if op.done.Store(true); op.wake != nil {
		close(op.wake)
	}
}
