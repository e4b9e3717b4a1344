package sched

import "slices"

// Position is the place of some work in a stream: a chain in which each piece waits for the one before.
// Index rises with each piece of work in the domain, so it also says which of two is newer.
// The zero Position is in no stream.
type Position struct{ Stream, Index uint64 }

// clockSize is how many branches of a graph a clock follows. Forgetting one only loses a chance to reuse memory.
const clockSize = 4

// Clock is the latest position in each of a few streams, the newest first. The zero Clock is empty.
//
// An operation's clock lists work that has succeeded by the time that the operation signals.
type Clock struct {
	positions [clockSize]Position
	count     int
}

// Positions returns the clock's content.
func (c *Clock) Positions() []Position { return c.positions[:c.count] }

// Add reports false if the stream with the oldest work had to be forgotten, which may be that of p.
func (c *Clock) Add(p Position) bool {
	complete := true
	place := slices.IndexFunc(c.Positions(), func(known Position) bool { return known.Stream == p.Stream })
	switch {
	case place >= 0:
	case c.count < clockSize:
		place = c.count
		c.positions[place] = p
		c.count++
	default:
		place = clockSize - 1
		complete = false
	}
	if p.Index < c.positions[place].Index {
		return complete
	}
	for ; place > 0 && c.positions[place-1].Index < p.Index; place-- {
		c.positions[place] = c.positions[place-1]
	}
	c.positions[place] = p
	return complete
}

// Covers reports whether all the work in other is also in c.
func (c *Clock) Covers(other *Clock) bool {
	for _, p := range other.Positions() {
		atOrAfter := func(known Position) bool { return known.Stream == p.Stream && known.Index >= p.Index }
		if !slices.ContainsFunc(c.Positions(), atOrAfter) {
			return false
		}
	}
	return true
}

// lineage is what an operation knows of the work before it.
type lineage struct {
	clock Clock
	// tail is earlier work whose stream this may continue. Operations are reused, so it counts only while at tailAt.
	tail   *op
	tailAt Position
}

func (l *lineage) canContinue() bool {
	return l.tail != nil && l.tail.position == l.tailAt && !l.tail.continued
}

// inherit adds what is certain to have succeeded when the unreached point p is reached.
func (l *lineage) inherit(p Point) {
	s := p.Semaphore
	if s.exposed || s.maker == nil {
		return // The application can raise its timeline past work that has not run.
	}
	debt := p.exactDebt()
	if debt == nil || debt.Value.op == nil || debt.Next() != nil {
		return
	}
	earlier := &debt.Value.op.lineage
	for _, position := range earlier.clock.Positions() {
		l.clock.Add(position)
	}
	if !l.canContinue() {
		l.tail = earlier.tail
		l.tailAt = earlier.tailAt
	}
}

// takePosition puts work at the end of a stream that it follows, or else at the start of a new one.
func (g *graph) takePosition(o *op) {
	g.lastIndex++
	o.position.Index = g.lastIndex
	if o.lineage.canContinue() {
		o.lineage.tail.continued = true
		o.position.Stream = o.lineage.tailAt.Stream
	} else {
		o.queue.lastStream++
		o.position.Stream = o.queue.lastStream
	}
	o.lineage.clock.Add(o.position)
	o.lineage.tail = o
	o.lineage.tailAt = o.position
}

// ClockAt returns unfinished work that will have succeeded when wait is reached.
func (c *Call) ClockAt(wait Points) Clock {
	if len(wait) == 0 {
		return Clock{}
	}
	g := c.lock(wait, nil)
	defer g.unlock()
	var l lineage
	for _, p := range wait {
		if !p.reached() {
			l.inherit(p)
		}
	}
	return l.clock
}
