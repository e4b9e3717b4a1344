// Package pool spreads jobs over threads.
//
// A [Crew] runs one job at a time, and several crews can run at once. The goroutine that calls Run is worker 0 of its
// job, and the pool's helpers are workers 1 and up of whichever job they join. A job is cut into equal shares of numbered
// pieces, and worker i starts on share i, so it meets the same data job after job. It claims pieces from the front of
// its own share, and then from the back of the others.
//
// A job ends when its pieces are done, not when its workers are. A helper looks at nothing of a job until it has claimed
// part of it, and the claim keeps that job from ending. So one that is asleep, late, descheduled or busy with another job
// holds nobody up, and when it returns it simply joins the jobs of that moment.
package pool

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

const (
	cacheLine = 128
	// claimFraction of what a share has left goes to one claim: few claims, which shrink as the end nears.
	claimFraction = 4
	// spinsPerCheck is how often a spinning worker reads the clock and yields.
	spinsPerCheck = 32
	everyGroup    = ^uint32(0)
	// firstWorkers is the wake group of each crew's worker 0.
	firstWorkers = 1
)

// Go's monitor thread takes the processor from a goroutine that has spent 10 ms without meeting the scheduler, and then
// wakes some 60 times in the next few milliseconds, each time in a worker's place. On two cores that was up to a tenth of
// the CPU time. So a worker visits the scheduler after every turnTime of work, and keeps its claims short enough to.
const turnTime, claimTime = 6 * time.Millisecond, 2 * time.Millisecond

// Work runs the pieces from first up to end of a share, on a worker, and returns how long that took.
type Work func(worker, share int, first, end uint32) time.Duration

// Job is the shape of a job.
type Job struct {
	// Shares is also how many workers take part, and Pieces is how many each share has.
	Shares int
	Pieces uint32
	// Time is about how long one worker would take over it all.
	Time time.Duration
	// Wake is whether it is worth waking the helpers that are asleep.
	Wake bool
}

// MaxCrews is how many crews a pool can have.
const MaxCrews = 64

// Pool is the helpers. It is safe for many goroutines.
type Pool struct {
	spin time.Duration
	// crowded means that there are more workers than cores.
	crowded bool
	// helpers is by worker, so the first is unused.
	helpers []helper
	running sync.WaitGroup
	crews   [MaxCrews]atomic.Pointer[Crew]

	_ [cacheLine]byte
	// epoch counts jobs, and is what helpers sleep on.
	epoch atomic.Uint32
	// busy has a bit for each crew that has a job, or is likely to have another soon.
	busy   atomic.Uint64
	closed atomic.Bool
	_      [cacheLine]byte
}

type helper struct {
	started, asleep atomic.Bool
	_               [cacheLine - 8]byte
}

// Crew is one source of jobs. Only one goroutine at a time calls its methods.
type Crew struct {
	pool   *Pool
	bit    uint64
	work   Work
	shares []share
	// worked is the time since worker 0 last visited the scheduler.
	worked time.Duration

	_ [cacheLine]byte
	// These describe the current job. longestClaim is in pieces.
	shareCount   atomic.Int32
	longestClaim atomic.Uint32

	_ [cacheLine]byte
	// unfinished counts pieces, and is what worker 0 sleeps on.
	unfinished atomic.Uint32
	asleep     atomic.Bool
	_          [cacheLine]byte
}

type share struct {
	// unclaimed is the first free piece, with the end of the free pieces in the high half.
	unclaimed atomic.Uint64
	_         [cacheLine - 8]byte
}

// New returns a pool with no helper started. An idle worker spins for at most spin before it sleeps.
func New(workers, cores int, spin time.Duration) *Pool {
	return &Pool{spin: spin, crowded: workers > cores, helpers: make([]helper, workers)}
}

// NewCrew returns a crew whose jobs are done by work. Each has an index of its own, below [MaxCrews].
func (p *Pool) NewCrew(index int, work Work) *Crew {
	c := &Crew{pool: p, bit: 1 << index, work: work, shares: make([]share, len(p.helpers))}
	p.crews[index].Store(c)
	return c
}

// Run returns when every piece of the job is done.
func (c *Crew) Run(job Job) {
	p := c.pool
	total := uint32(job.Shares) * job.Pieces
	c.unfinished.Store(total)
	c.shareCount.Store(int32(job.Shares))
	c.longestClaim.Store(max(1, total/uint32(job.Time/claimTime+1)))
	for i := range job.Shares {
		c.shares[i].unclaimed.Store(uint64(job.Pieces) << 32)
	}
	p.busy.Or(c.bit)
	p.epoch.Add(1)
	if job.Wake {
		p.wake(job.Shares)
	}
	c.drain(0, &c.worked)
	c.awaitHelpers()
}

// Rest says that no job is coming, so helpers sleep at once and leave their cores to whoever waits for the result.
func (c *Crew) Rest() {
	if c.pool.busy.Load()&c.bit != 0 {
		c.pool.busy.And(^c.bit)
	}
}

// Close ends the helpers. No job may be running.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.epoch.Add(1)
	native.Wake(&p.epoch, everyGroup)
	p.running.Wait()
}

func wakeGroup(worker int) uint32 { return 1 << min(worker, 31) }

func (p *Pool) wake(workers int) {
	var groups uint32
	for worker := 1; worker < workers; worker++ {
		h := &p.helpers[worker]
		if h.asleep.Load() {
			groups |= wakeGroup(worker)
		} else if !h.started.Load() && h.started.CompareAndSwap(false, true) {
			p.running.Go(func() { p.help(worker) })
		}
	}
	if groups != 0 {
		native.Wake(&p.epoch, groups)
	}
}

// drain works until every piece is claimed. worked is the time since the worker last visited the scheduler.
func (c *Crew) drain(worker int, worked *time.Duration) {
	count := int(c.shareCount.Load())
	if worker >= count {
		return
	}
	for i := range count {
		index := (worker + i) % count
		for {
			first, end := c.shares[index].claim(i == 0, c.longestClaim.Load())
			if first == end {
				break
			}
			*worked += c.work(worker, index, first, end)
			left := c.unfinished.Add(first - end)
			if left == 0 && worker != 0 && c.asleep.Load() {
				native.Wake(&c.unfinished, firstWorkers)
			}
			if *worked >= turnTime {
				*worked = 0
				runtime.Gosched()
			}
		}
	}
}

// claim takes pieces, or none. What it returns depends on one word alone, so it is right for whichever job that word belongs to.
func (s *share) claim(front bool, longest uint32) (first, end uint32) {
	for {
		word := s.unclaimed.Load()
		first, end = uint32(word), uint32(word>>32)
		if first == end {
			return first, end
		}
		count := max(1, min((end-first)/claimFraction, longest))
		if front && s.unclaimed.CompareAndSwap(word, word+uint64(count)) {
			return first, first + count
		}
		if !front && s.unclaimed.CompareAndSwap(word, word-uint64(count)<<32) {
			return end - count, end
		}
	}
}

// awaitHelpers waits for the pieces that helpers hold. It yields only when crowded, since a yield to another program
// would cost the job a whole time slice.
func (c *Crew) awaitHelpers() {
	p := c.pool
	var waiting spinner
	for c.unfinished.Load() != 0 {
		if waiting.spin(p.spin, p.crowded) {
			continue
		}
		c.asleep.Store(true)
		if left := c.unfinished.Load(); left != 0 {
			native.Sleep(&c.unfinished, left, firstWorkers)
		}
		c.asleep.Store(false)
	}
}

// help is a helper's life. It always yields while it spins: it holds no work, and a worker 0 may be waiting for its core.
func (p *Pool) help(worker int) {
	var waiting spinner
	var worked time.Duration
	for epoch := p.epoch.Load(); !p.closed.Load(); epoch = p.epoch.Load() {
		if p.joinJobs(worker, &worked) {
			waiting = spinner{}
		}
		for p.epoch.Load() == epoch {
			if p.busy.Load() != 0 && waiting.spin(p.spin, true) {
				continue
			}
			p.helpers[worker].asleep.Store(true)
			native.Sleep(&p.epoch, epoch, wakeGroup(worker))
			p.helpers[worker].asleep.Store(false)
		}
	}
}

// joinJobs works on the job of each busy crew, and reports whether any had a share for the worker.
// Helpers start at different crews, so that they spread over the jobs.
func (p *Pool) joinJobs(worker int, worked *time.Duration) (wanted bool) {
	busy := p.busy.Load()
	if busy == 0 {
		return false
	}
	later := busy
	for range worker % bits.OnesCount64(busy) {
		later &= later - 1
	}
	for _, crews := range [...]uint64{later, busy &^ later} {
		for ; crews != 0; crews &= crews - 1 {
			c := p.crews[bits.TrailingZeros64(crews)].Load()
			wanted = wanted || worker < int(c.shareCount.Load())
			c.drain(worker, worked)
		}
	}
	return wanted
}

// spinner is one spell of spinning.
type spinner struct {
	spins   int
	start   time.Time
	expired bool
}

// spin pauses for a moment, or reports false if the spell has lasted its limit.
func (s *spinner) spin(limit time.Duration, yield bool) bool {
	if s.expired || limit == 0 {
		return false
	}
	native.Pause()
	s.spins++
	if s.spins%spinsPerCheck != 0 {
		return true
	}
	if s.spins == spinsPerCheck {
		s.start = clock.Now()
	}
	if yield {
		platform.Yield()
	}
	s.expired = clock.Since(s.start) >= limit
	return true
}
