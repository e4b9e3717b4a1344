package sched

import (
	"context"
	"runtime"
	"time"

	"github.com/ireerun/ireerun/internal/clock"
)

// This file has the two ways in which completions are taken in. A caller that waits for work in flight polls for it
// itself, which needs no wake-up. For callers that sleep, and for work that nobody waits for, a goroutine watches.

const (
	// crowd is how many running calls make it worth taking turns. Of two, it is faster that one sleeps.
	crowd = 3
	// turnTime is how long a caller polls among other callers.
	turnTime = time.Millisecond
	// directSleep is how long a lone caller sleeps on the plugin's bell itself, where its context cannot reach it.
	// That spares a short call the two thread wake-ups of being told through a channel.
	directSleep = 2 * time.Millisecond
	// watchSleep bounds the watcher's sleep, since a plugin that scribbles on the bell could make it miss a wake-up.
	watchSleep = time.Second
	// watchDoze is how long the watcher leaves the completions to callers that are polling.
	watchDoze = 250 * time.Microsecond
	// longRun is how many times more must be in flight than the watcher has just taken in, for it to doze.
	longRun = 16
)

// poller is one caller's polling for a fence that depends only on one queue.
type poller struct {
	queue  *Queue
	points Points
	// seen is the queue's count of completions when the fence was last read.
	seen uint64
	// settled is set once the fence is reached, or has failed with err.
	settled bool
	err     error
}

// look takes in any news, and reports whether the fence is settled.
func (p *poller) look() bool {
	q := p.queue
	if q.completed.Load() == p.seen && !q.transport.HasNews() {
		return false
	}
	g := q.domain.lock()
	defer g.unlock()
	if q.completed.Load() != p.seen {
		p.readFenceLocked() // Another caller may have taken in the completion.
	}
	if !p.settled {
		q.pollLocked(g)
		q.polledByCaller = true
		p.readFenceLocked()
	}
	return p.settled
}

func (p *poller) readFenceLocked() {
	p.seen = p.queue.completed.Load()
	reached, err := p.points.state()
	p.settled = reached || err != nil
	p.err = err
}

// takeTurns lets other callers run between looks, so that their work on the host overlaps this one's in the plugin.
func (p *poller) takeTurns(ctx context.Context) {
	var start time.Time // Most callers need one turn, and never read the clock.
	for {
		before := p.seen
		runtime.Gosched()
		if p.look() || ctx.Err() != nil {
			return
		}
		if start.IsZero() {
			start = clock.Now()
		} else if clock.Since(start) > turnTime {
			return
		}
		if p.seen == before {
			p.queue.transport.Yield() // The callers may be keeping the plugin from its core.
		}
	}
}

// spin polls for a moment, unless another caller is doing so. With thenSleep, it goes on to sleep for a moment.
func (p *poller) spin(thenSleep bool) {
	q := p.queue
	if !q.spinning.CompareAndSwap(false, true) {
		return
	}
	defer q.spinning.Store(false)
	q.spinner = *p
	if !q.transport.Spin(q.spinnerLook) && thenSleep {
		q.transport.Sleep(directSleep)
	}
	*p = q.spinner
	q.spinner = poller{}
}

// watchLocked makes sure that a goroutine takes in completions for as long as work is in flight.
func (q *Queue) watchLocked() {
	switch {
	case !q.watching:
		q.watching = true
		go q.watch()
	case q.dozing:
		q.dozing = false
		q.transport.Alert()
	}
}

func (q *Queue) watch() {
	for {
		g := q.domain.lock()
		q.pollLocked(g)
		watching := q.sent.Len() > 0 && !q.transport.Broken()
		// Being woken for each completion would only slow down callers that are polling, or a long run of short work.
		taken := len(q.completions)
		dozing := q.polledByCaller || taken > 0 && q.sent.Len() > longRun*taken
		q.watching = watching
		q.dozing = dozing
		q.polledByCaller = false
		g.unlock()
		if !watching {
			return
		}
		runtime.Gosched() // Callers that were just woken can run on this thread, sooner than another could wake.
		if dozing {
			q.transport.Doze(watchDoze)
		} else {
			q.transport.Sleep(watchSleep)
		}
	}
}
