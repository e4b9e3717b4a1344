package cpu

import (
	"math/bits"
	"sort"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/sdk/cpu/internal/pool"
)

const (
	// shareTime is the least work worth handing to a worker that is awake, and pieceTime the least worth a claim.
	shareTime = 3 * time.Microsecond
	pieceTime = 2 * time.Microsecond
	// wakeTime is how much divisible work a submission must have met before it wakes workers.
	wakeTime = 40 * time.Microsecond
	// surprise is by how much commands that were thought short must overrun before they are timed again.
	surprise = 20 * time.Microsecond
	// These keep the pieces of a job within 32 bits. More commands between two barriers become several jobs.
	maxTasks, maxPieces = 1024, 1024
)

// scheduler executes the submissions of one slot. It turns the commands between two barriers into one job for the pool,
// or runs them itself if they are short.
type scheduler struct {
	workers *workers
	// thread is that of whoever calls execute, who is worker 0 of each job.
	thread *Thread
	crew   *pool.Crew
	// divisible is the predicted time of the submission's jobs so far.
	divisible time.Duration
	takeover  takeover

	// The rest is the current job.
	work    *hal.Submission
	tasks   []task
	shares  int
	failure atomic.Pointer[failure]
}

// failure is an error in the units that start at a given one. A job keeps the earliest in program order, and still runs
// all that comes before it, so its error is the one that a single thread would report.
type failure struct {
	command int
	unit    uint64
	err     error
}

func (f *failure) precedes(command int, unit uint64) bool {
	return f != nil && (f.command < command || f.command == command && f.unit < unit)
}

// outranks reports whether f is to be reported and not other. A fault comes before any other error.
func (f *failure) outranks(other *failure) bool {
	if f != nil && isFault(f.err) != isFault(other.err) {
		return isFault(f.err)
	}
	return f.precedes(other.command, other.unit)
}

// task is one command of a job. Every share has the same number of its pieces, which divide its units evenly.
type task struct {
	command   int
	units     uint64
	predicted time.Duration
	// firstPiece and endPiece are its place in each share.
	firstPiece, endPiece uint32
	// firstShare holds its first unit. It varies only among tasks too small to fill every share.
	firstShare int
	spent      atomic.Int64
}

func (s *scheduler) now() time.Duration { return clock.Since(s.workers.opened) }

func (s *scheduler) execute(work *hal.Submission) error {
	if s.workers.count == 1 {
		return s.thread.runInOrder(work, 0, len(work.Commands))
	}
	s.work = work
	s.divisible = 0
	var err error
	for next := 0; next < len(work.Commands) && err == nil && work.Cancel.Load() == 0; {
		shortEnd, jobEnd, predicted := split(work.Commands, next)
		if shortEnd > next {
			err = s.runShort(next, shortEnd, predicted)
		}
		if jobEnd > shortEnd && err == nil {
			err = s.runJob(shortEnd, jobEnd)
		}
		next = jobEnd
	}
	if !work.More || err != nil {
		s.crew.Rest()
	}
	s.work = nil
	return err
}

// split finds, from first on, the commands that are too short to spread and their predicted time, and the job after them.
func split(commands []hal.Command, first int) (shortEnd, jobEnd int, predicted time.Duration) {
	shortEnd = first
	var group time.Duration
	for i := first; i <= len(commands); i++ {
		if i > shortEnd && i < len(commands) && mustWait(commands[i], commands[i-1]) {
			if group >= 2*shareTime {
				return shortEnd, i, predicted
			}
			shortEnd = i
			predicted += group
			group = 0
		}
		if i < len(commands) && i-shortEnd < maxTasks {
			if _, barrier := commands[i].(*hal.Barrier); !barrier {
				group += predict(commands[i])
				continue
			}
		}
		if group >= 2*shareTime {
			return shortEnd, i, predicted
		}
		if i < len(commands) && i-shortEnd == maxTasks {
			return i, i, predicted + group
		}
		shortEnd = min(i+1, len(commands))
		predicted += group
		group = 0
	}
	return shortEnd, shortEnd, predicted
}

// mustWait stands in for a barrier that the compiler can leave out, between a command and a copy of what that one writes.
func mustWait(command, previous hal.Command) bool {
	_, isCopy := command.(*hal.Copy)
	_, followsCopy := previous.(*hal.Copy)
	return isCopy && !followsCopy
}

// runShort times its commands only as a whole, since reading the clock costs more than a small dispatch.
func (s *scheduler) runShort(first, end int, predicted time.Duration) error {
	start := s.now()
	err := s.thread.runInOrder(s.work, first, end)
	if s.now()-start > 2*predicted+surprise {
		for _, command := range s.work.Commands[first:end] {
			learn(command, 0)
		}
	}
	return err
}

func (s *scheduler) runJob(first, end int) error {
	predicted, err := s.plan(first, end)
	if err != nil {
		return err
	}
	if err := s.workers.prepareHelpers(s.shares); err != nil {
		return err
	}
	if pieces := s.cut(); s.shares == 1 {
		s.runPieces(0, 0, 0, pieces)
	} else {
		s.divisible = min(s.divisible+predicted, wakeTime)
		s.crew.Run(pool.Job{Shares: s.shares, Pieces: pieces, Time: predicted, Wake: s.divisible == wakeTime})
	}
	if failure := s.failure.Load(); failure != nil {
		s.failure.Store(nil)
		return failure.err
	}
	if s.work.Cancel.Load() == 0 {
		for i := range s.tasks {
			learn(s.work.Commands[s.tasks[i].command], time.Duration(s.tasks[i].spent.Load()))
		}
	}
	return nil
}

// plan makes a task of each command and chooses the number of shares.
func (s *scheduler) plan(first, end int) (predicted time.Duration, err error) {
	s.tasks = s.tasks[:0]
	var parallelism uint64
	for i := first; i < end; i++ {
		units, ok := unitCount(s.work.Commands[i])
		if !ok {
			return 0, gridTooLarge(i)
		}
		own := predict(s.work.Commands[i])
		s.tasks = append(s.tasks, task{command: i, units: units, predicted: own})
		predicted += own
		parallelism += min(units, maxWorkers)
	}
	s.shares = max(1, min(s.workers.count, int(parallelism), int(min(predicted/shareTime, maxWorkers))))
	return predicted, nil
}

// cut divides the tasks into pieces, and returns how many each share has.
func (s *scheduler) cut() (pieces uint32) {
	shares, nextShare := uint64(s.shares), 0
	for i := range s.tasks {
		t := &s.tasks[i]
		t.firstPiece = pieces
		pieces += uint32(min((t.units-1)/shares+1, uint64(t.predicted/pieceTime)/shares+1, maxPieces))
		t.endPiece = pieces
		if t.units < shares {
			t.firstShare = nextShare
			nextShare = (nextShare + 1) % s.shares
		}
	}
	return pieces
}

// runPieces is the pool's work.
func (s *scheduler) runPieces(worker, share int, first, end uint32) time.Duration {
	thread := s.thread
	if worker > 0 {
		thread = s.workers.helpers[worker]
	}
	thread.begin(s.work)
	index := sort.Search(len(s.tasks), func(i int) bool { return s.tasks[i].endPiece > first })
	began := s.now()
	start := began
	for ; first < end; index++ {
		t := &s.tasks[index]
		stop := min(end, t.endPiece)
		from, to := t.unitAt(share, s.shares, first), t.unitAt(share, s.shares, stop)
		first = stop
		if from == to || s.failure.Load().precedes(t.command, from) {
			continue
		}
		if err := thread.finish(thread.add(s.work.Commands[t.command], t.command, from, to)); err != nil {
			s.fail(&failure{command: t.command, unit: from, err: err})
		}
		now := s.now()
		t.spent.Add(int64(now - start))
		start = now
	}
	return start - began
}

func (s *scheduler) fail(f *failure) {
	for {
		known := s.failure.Load()
		if known.outranks(f) || s.failure.CompareAndSwap(known, f) {
			return
		}
	}
}

// unitAt returns the unit at which a piece of a share starts.
func (t *task) unitAt(share, shares int, piece uint32) uint64 {
	perShare := uint64(t.endPiece - t.firstPiece)
	position := uint64((share-t.firstShare+shares)%shares)*perShare + uint64(piece-t.firstPiece)
	high, low := bits.Mul64(t.units, position)
	unit, remainder := bits.Div64(high, low, uint64(shares)*perShare)
	return unit + min(remainder, 1)
}
