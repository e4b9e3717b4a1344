package sched

import "github.com/ireerun/ireerun/core/internal/container"

// A plugin keeps two kinds of order that no fence states: among the work of a stateful module, and behind detached work
// on the same memory. This file keeps them when a device has several plugins.

// Sharer is [Work] that can tell whether it uses writable memory that other work uses too.
type Sharer interface {
	Shares(other Work) bool
}

// line has the unfinished work of a device's queues, in the order in which a single plugin would have been sent it.
// Work in it waits only for work that is earlier in it, so its order adds no cycle. The domain's lock guards it.
type line struct {
	ops container.List[*op]
}

// turn is an operation's part in a line.
type turn struct {
	// line is also set for a barrier that waits only for work in it.
	line   *line
	inLine container.Element[*op]
	// ahead is the work that this one is held for, and followers are those held for this one.
	ahead     *op
	inAhead   container.Element[*op]
	followers container.List[*op]
}

// Join makes q, which has had no work, keep order with another queue of its domain and all that have joined that.
func (q *Queue) Join(first *Queue) {
	g := q.domain.lock()
	defer g.unlock()
	q.domain.scheduler.hasLines.Store(true)
	if first.line == nil {
		first.line = new(line)
		for o := range first.sent.All {
			first.line.add(o)
		}
		for o := range first.ready.All {
			first.line.add(o)
		}
	}
	q.line = first.line
}

func (l *line) add(o *op) {
	if !o.inLine.Linked() {
		o.line = l
		l.ops.PushBack(&o.inLine, o)
	}
}

// reserveTurn gives o its place at once if it waits only for work in its line.
func (o *op) reserveTurn() {
	var common *line
	for wait := range o.pendingWaits {
		debt := wait.point.exactDebt()
		if debt == nil || debt.Value.op == nil {
			return
		}
		awaited := debt.Value.op.line
		if awaited == nil || common != nil && common != awaited {
			return
		}
		common = awaited
	}
	if o.queue == nil {
		o.line = common
	} else if common != nil && common == o.queue.line {
		common.add(o)
	}
}

// wouldPileUp reports whether a step had better wait for its fence before it is queued. Work that follows another
// plugin's stays on the host, where no window holds its caller back, and so does all that follows it in turn.
// A detached caller may run ahead by a window.
func (s Step) wouldPileUp(q *Queue) bool {
	g := s.Call.lock(s.Wait, nil)
	defer g.unlock()
	if q.line == nil || s.Wait.awaitedQueue() == q || s.Call.detached && q.line.ops.Len() < len(q.window) {
		return false
	}
	pending := false
	for _, p := range s.Wait {
		if p.reached() {
			continue
		}
		debt := p.exactDebt()
		if debt == nil || debt.Value.op == nil || debt.Value.op.line != q.line {
			return false
		}
		pending = true
	}
	return pending
}

// takeTurn reports whether work may be sent. If not, it is due again when the work ahead of it has moved on.
func (g *graph) takeTurn(o *op) bool {
	if o.queue.line == nil {
		return true
	}
	o.queue.line.add(o)
	o.stopFollowing()
	for earlier := range o.inLine.Earlier {
		g.steps++
		if o.mustFollow(earlier) {
			o.ahead = earlier
			earlier.followers.PushBack(&o.inAhead, o)
			g.watch()
			return false
		}
	}
	return true
}

func (o *op) mustFollow(earlier *op) bool {
	if orderedByPlugin := earlier.queue == o.queue && earlier.state != waiting; orderedByPlugin {
		return false
	}
	if o.stateLock != nil && o.stateLock == earlier.stateLock {
		return true
	}
	work, ok := o.work.(Sharer)
	return ok && earlier.call.detached && work.Shares(earlier.work)
}

func (o *op) stopFollowing() {
	if o.ahead != nil {
		o.ahead.followers.Remove(&o.inAhead)
		o.ahead = nil
	}
}

// releaseFollowers makes the work that is held for o look again. That which still waits for a fence will look later.
func (g *graph) releaseFollowers(o *op) {
	for follower := range o.followers.All {
		g.steps++
		follower.stopFollowing()
		if follower.pending == 0 {
			g.due = append(g.due, follower)
		}
	}
}

// leaveLine is for an operation that has finished.
func (g *graph) leaveLine(o *op) {
	if o.line == nil {
		return
	}
	o.line.ops.Remove(&o.inLine)
	o.stopFollowing()
	g.releaseFollowers(o)
}
