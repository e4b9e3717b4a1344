package sched

// Step is the place of an operation in a call: it starts when Wait is reached, and then signals Signal.
type Step struct {
	Call         *Call
	Wait, Signal Points
	Origin       Origin
	// WorkSize is the bytes that the work holds on the host, and that nothing else counts.
	WorkSize int64
}

// Submit queues work for a plugin. It blocks while the queue is full, or the work would pile up on the host.
func (s Step) Submit(q *Queue, work Work) error {
	c, wait, signal := s.Call, s.Wait, s.Signal
	c.domain.merge(q.domain)
	if c.domain.scheduler.hasLines.Load() && s.wouldPileUp(q) {
		_ = c.Wait(wait, Forever, s.Origin) // A failure travels on from the wait, as any other does.
	}
	g := c.lock(wait, signal)
	reached, _ := wait.state()
	g, err := q.awaitRoomLocked(c.Context, g, !reached)
	defer g.unlock()
	if err == nil {
		err = g.checkEnqueue(c.domain.scheduler, signal)
	}
	if err == nil {
		c.worked = true
		o := g.newOp(c, s.Origin)
		o.work = work
		o.queue = q
		o.stateLock = c.hasLock
		o.count(s)
		g.enqueue(o, wait, signal)
		g.propagate()
	}
	q.wakeSubmitterLocked()
	return err
}

// Barrier queues a step that does nothing.
func (s Step) Barrier() error { return s.BarrierWith(nil) }

// BarrierWith is a Barrier that holds work, which may be nil, until it ends.
func (s Step) BarrierWith(work Work) error {
	g := s.Call.lock(s.Wait, s.Signal)
	defer g.unlock()
	return g.barrier(s, work)
}

func (g *graph) barrier(s Step, work Work) error {
	c, wait, signal := s.Call, s.Wait, s.Signal
	if reached, _ := wait.state(); reached {
		if err := signal.checkUnreached(); err != nil {
			return err
		}
		c.handOver(signal)
		g.resolve(signal, nil)
		return nil
	}
	if err := g.checkEnqueue(c.domain.scheduler, signal); err != nil {
		return err
	}
	o := g.newOp(c, s.Origin)
	o.work = work
	o.count(s)
	g.enqueue(o, wait, signal)
	return nil
}
