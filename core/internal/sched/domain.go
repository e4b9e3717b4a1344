package sched

import (
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/container"
)

// Domain is a set of semaphores, operations and queues under one lock.
//
// Each device, module and application semaphore starts in a domain of its own. An operation that links two domains
// merges them for good, so devices that never share a fence never share a lock.
type Domain struct {
	scheduler *Scheduler
	// mergedInto is nil while graph is the one in use.
	mergedInto atomic.Pointer[Domain]
	graph      graph
	// running counts the calls that began in this domain, have not ended, and are not asleep.
	running atomic.Int32
}

// graph is the state of a domain. Only [Domain.lock] hands one out, so every method of it runs with mu held.
type graph struct {
	// mu guards the fields below, and the domain's semaphores, operations, queues and state locks.
	mu sync.Mutex

	closed    bool
	merged    int // How many other domains are part of this one.
	queues    []*Queue
	ops       container.List[*op] // All that are unfinished.
	sleepers  int
	lastIndex uint64 // Of any position.

	// due has the operations whose waits or failure have yet to take effect. A list keeps a long chain from recursing.
	due []*op
	// finished operations become spare ones once due no longer points to them.
	finished, spare []*op

	// suspects have had their waits or debts changed, so that a deadlock may pass through them.
	suspects []*op
	// rescued are live only because someone owes a later value than the one they wait for.
	rescued []*op
	// No rank is outside these.
	lowestRank, highestRank int64
	// mark numbers the searches.
	mark uint64

	// steps counts the turns of every loop whose length depends on the load. Tests hold it to linear growth.
	steps int
}

// NewDomain returns an empty domain.
func (s *Scheduler) NewDomain() *Domain { return &Domain{scheduler: s} }

// root returns the domain that d is now part of.
func (d *Domain) root() *Domain {
	for {
		next := d.mergedInto.Load()
		if next == nil {
			return d
		}
		d = next
	}
}

// lock locks the domain that d is part of. After any unlock, lock again: the graph may have been merged into another.
func (d *Domain) lock() *graph {
	for {
		root := d.root()
		g := &root.graph
		g.mu.Lock()
		if root.mergedInto.Load() != nil {
			g.mu.Unlock()
			continue
		}
		if err := d.scheduler.Err(); err != nil && !g.closed {
			g.close(err)
		}
		return g
	}
}

// unlock lets every change take effect first.
func (g *graph) unlock() {
	g.settle()
	g.mu.Unlock()
}

// settle lets every change take effect: it finishes and sends what is due, and fails what can never end.
func (g *graph) settle() {
	if len(g.due) > 0 || len(g.finished) > 0 {
		g.propagate()
	}
	if len(g.suspects) > 0 || len(g.rescued) > 0 {
		g.breakDeadlocks()
	}
}

func (g *graph) close(cause error) {
	g.closed = true
	for o := range g.ops.All {
		g.failOp(o, cause)
	}
	g.propagate()
	for _, q := range g.queues {
		q.wakeAllLocked()
	}
}

// include merges the domains of a fence into d. No domain may be locked.
func (d *Domain) include(points Points) {
	for _, p := range points {
		d.merge(p.Semaphore.domain)
	}
}

// merge makes one domain of two. No domain may be locked.
func (d *Domain) merge(other *Domain) {
	if d == other || d.root() == other.root() {
		return
	}
	d.scheduler.mu.Lock()
	defer d.scheduler.mu.Unlock()
	larger, smaller := d.root(), other.root()
	if larger == smaller {
		return
	}
	// The smaller goes into the larger, which keeps the way to a root short.
	if larger.graph.merged < smaller.graph.merged {
		larger, smaller = smaller, larger
	}
	into := larger.lock()
	defer into.mu.Unlock()
	from := smaller.lock()
	defer from.mu.Unlock()
	into.absorb(from)
	smaller.mergedInto.Store(larger)
}

func (g *graph) absorb(other *graph) {
	g.closed = g.closed && other.closed
	g.merged += other.merged + 1
	g.queues = append(g.queues, other.queues...)
	g.ops.Take(&other.ops)
	g.sleepers += other.sleepers
	g.rescued = append(g.rescued, other.rescued...)
	g.lastIndex = max(g.lastIndex, other.lastIndex)
	g.lowestRank = min(g.lowestRank, other.lowestRank)
	g.highestRank = max(g.highestRank, other.highestRank)
	g.mark = max(g.mark, other.mark)
	g.steps += other.steps
	other.queues = nil
	other.rescued = nil
	other.spare = nil
}

// poll takes in whatever the domain's plugins have finished.
func (g *graph) poll() {
	for _, q := range g.queues {
		if q.sent.Len() > 0 {
			q.pollLocked(g)
		}
	}
}

// watch makes sure that completions are taken in although no caller is polling.
func (g *graph) watch() {
	for _, q := range g.queues {
		if q.sent.Len() > 0 {
			q.watchLocked()
		}
	}
}
