package executor

import (
	"math/bits"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// task is a submission, from when it is read until it completes.
type task struct {
	id        uint64
	timed     bool
	cancel    *atomic.Uint32
	recording *recording
	table     []hal.Range
	// err is why it will not be executed.
	err error

	// blockers counts the tasks that must end first, and followers are those for which this is one.
	blockers  int
	followers []follower
	nextReady *task
	// kin is set once it counts among the tasks of its kind.
	kin *kin

	// These are set when it starts.
	slot     int
	commands *playable
	followed bool
	work     hal.Submission
	// offered is set once an asynchronous device has been asked to start it, and started if it did.
	offered, started bool
}

type follower struct {
	task         *task
	needsSuccess bool
}

// outcome is what is known of a submission. It stays until the host reuses its place in the window, and by then the
// host has seen it complete, and names it no more.
type outcome struct {
	id     uint64
	task   *task // Nil once it has completed.
	failed bool
}

// tasks is the submissions that an executor holds.
type tasks struct {
	window [wire.Window]outcome // By id modulo the length.
	lastID uint64
	// Tasks with no blocker, in the order in which they became so.
	firstReady, lastReady *task
	kins                  map[kind]*kin
	readyCount            int
	spare                 []*task
}

// admitLocked makes a task of a record.
func (e *executor) admitLocked(s *wire.Submit) {
	t := e.newTaskLocked()
	t.id = s.ID
	t.timed = s.Timed
	t.cancel = &e.page.Cancel[s.ID%wire.Window]
	t.err = e.objects.resolveSubmission(s, t)
	for _, id := range s.After {
		e.followLocked(t, id, true)
	}
	for _, id := range s.Behind {
		e.followLocked(t, id, false)
	}
	if !e.concurrent() {
		e.followLocked(t, e.lastID, false)
	}
	e.window[s.ID%wire.Window] = outcome{id: s.ID, task: t}
	e.lastID = s.ID
	if t.blockers == 0 {
		e.unblockLocked(t)
	}
}

func (e *executor) newTaskLocked() *task {
	last := len(e.spare) - 1
	if last < 0 {
		return new(task)
	}
	t := e.spare[last]
	e.spare = e.spare[:last]
	return t
}

// followLocked makes t wait for an earlier submission.
func (e *executor) followLocked(t *task, id uint64, needsSuccess bool) {
	earlier := &e.window[id%wire.Window]
	switch {
	case earlier.id != id:
	case earlier.task != nil:
		earlier.task.followers = append(earlier.task.followers, follower{t, needsSuccess})
		t.blockers++
	case earlier.failed && needsSuccess:
		t.err = status.Aborted
	}
}

func (e *executor) pushReadyLocked(t *task) {
	if e.firstReady == nil {
		e.firstReady = t
	} else {
		e.lastReady.nextReady = t
	}
	e.lastReady = t
	e.readyCount++
}

func (e *executor) popReadyLocked() *task {
	t := e.firstReady
	e.firstReady = t.nextReady
	t.nextReady = nil
	e.readyCount--
	return t
}

// publishReadyLocked must come before the lock is dropped with the ready list changed.
func (e *executor) publishReadyLocked() {
	if ready := e.firstReady != nil; ready != e.anyReady.Load() {
		e.anyReady.Store(ready)
	}
}

func (e *executor) executingLocked() int { return bits.OnesCount64(e.busySlots) }

func (e *executor) canStartLocked() bool {
	return e.firstReady != nil && e.executingLocked() < len(e.slots)
}

// startLocked gives the first ready task the lowest free slot, and tells another runner of any that are left.
func (e *executor) startLocked() *task {
	t := e.popReadyLocked()
	slot := bits.TrailingZeros64(^e.busySlots)
	e.busySlots |= 1 << slot
	e.assignLocked(t, slot)
	e.announceLocked()
	return t
}

// assignLocked gives a task its slot and its commands.
func (e *executor) assignLocked(t *task, slot int) {
	t.slot = slot
	t.followed = len(t.followers) > 0
	if t.err == nil && t.commands == nil {
		t.commands, t.err = t.recording.borrow(e.objects)
	}
}

// announceLocked comes before a runner turns to the device. It leaves the ready tasks, and the ring, to the others.
func (e *executor) announceLocked() {
	e.publishReadyLocked()
	switch {
	case e.firstReady == nil || !e.concurrent():
	case e.listening:
		e.page.PluginBell.Ring()
	default:
		e.page.StandbyBell.Ring()
	}
	if e.concurrent() && !e.standingBy {
		e.recruitLocked()
	}
}

// completeLocked answers a task, and lets its followers go.
func (e *executor) completeLocked(t *task, completion *wire.Completion) {
	e.noteLossLocked(completion.Code)
	e.markOnDeviceLocked(t, false)
	e.replyLocked(completion)
	failed := completion.Code != status.OK
	e.window[t.id%wire.Window] = outcome{id: t.id, failed: failed}
	e.completed++
	if t.commands != nil {
		t.recording.giveBack(t.commands)
	}
	if t.kin != nil {
		e.leaveKinLocked(t)
	}
	for _, f := range t.followers {
		if failed && f.needsSuccess && status.Of(f.task.err) != status.DeviceLost { // The host must learn of a loss.
			f.task.err = status.Aborted
		}
		f.task.blockers--
		if f.task.blockers == 0 && !f.task.started {
			e.unblockLocked(f.task)
		}
	}
	*t = task{table: t.table[:0], followers: t.followers[:0]}
	e.spare = append(e.spare, t)
}

// skipCancelledLocked completes the ready tasks that have been cancelled, which need no slot.
func (e *executor) skipCancelledLocked() {
	for range e.readyCount {
		t := e.popReadyLocked()
		if t.cancel.Load() == 0 {
			e.pushReadyLocked(t)
			continue
		}
		e.skipLocked(t)
	}
}

func (e *executor) skipLocked(t *task) {
	var err error = status.Cancelled
	if status.Of(t.err) == status.DeviceLost { // The host must learn of a loss.
		err = t.err
	}
	e.completeLocked(t, &wire.Completion{ID: t.id, Code: status.Of(err), Message: wire.Clip(err.Error())})
}
