package executor

import (
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// On a [hal.Asynchronous] device a slot is a stream. Its runner starts a task, and before it waits for that, starts the
// tasks that need its result and wait for nothing else. A task that is only ordered behind it is left alone: it would
// have to run although the first failed, and could only share the blame for a fault.

// stream is the tasks that a runner has started and not yet finished, oldest first.
type stream struct {
	tasks [hal.StreamDepth]*task
	count int
}

func (s *stream) started() []*task { return s.tasks[:s.count] }

func (s *stream) push(t *task) {
	s.tasks[s.count] = t
	s.count++
}

func (s *stream) pop() *task {
	oldest := s.tasks[0]
	copy(s.tasks[:], s.tasks[1:s.count])
	s.count--
	return oldest
}

// doomed reports whether any task of the stream is known not to succeed, and so none behind it either.
func (s *stream) doomed() bool {
	return slices.ContainsFunc(s.started(), func(t *task) bool { return t.err != nil || t.cancel.Load() != 0 })
}

// holdsAllBlockers reports whether t waits only for tasks of the stream.
func (s *stream) holdsAllBlockers(t *task) bool {
	held := 0
	for _, earlier := range s.started() {
		// Later followers are not counted, which keeps this short. That can only make t wait its ordinary turn.
		for _, f := range earlier.followers[:min(len(earlier.followers), 4*hal.StreamDepth)] {
			if f.task == t {
				held++
			}
		}
	}
	return held == t.blockers
}

// mayStart reports whether a task can be offered to Start, as far as is known yet.
func (t *task) mayStart() bool {
	needsWaits := t.timed || t.commands != nil && len(t.commands.indirect) > 0
	return t.err == nil && !t.offered && !needsWaits && t.cancel.Load() == 0
}

// streamLocked completes a task that has a slot, and any that follow it on its stream, and frees the slot.
// It reports false if the task was not started, and so is still to be executed.
func (r *runner) streamLocked(first *task) bool {
	e := r.executor
	slot := first.slot
	if !first.mayStart() || !r.offerLocked(first) {
		return false
	}
	for r.stream.count > 0 {
		r.extendStreamLocked()
		t := r.stream.pop()
		skipped := t.err
		e.mu.Unlock()
		completion := r.finish(t, skipped)
		e.mu.Lock()
		if r.stream.count == 0 {
			e.busySlots &^= 1 << slot
		}
		e.completeLocked(t, completion)
	}
	return true
}

// extendStreamLocked starts as many followers as the stream takes, and tells other runners of the rest.
func (r *runner) extendStreamLocked() {
	e := r.executor
	e.receiveLocked()
	for r.stream.count < hal.StreamDepth && !e.stopping.Load() {
		t := r.nextOnStreamLocked()
		if t == nil || !r.offerLocked(t) {
			break
		}
		e.receiveLocked()
	}
	e.announceLocked()
}

// nextOnStreamLocked returns the task to start behind the stream's newest, or nil.
func (r *runner) nextOnStreamLocked() *task {
	e := r.executor
	newest := r.stream.tasks[r.stream.count-1]
	othersNeedTheSlot := e.firstReady != nil && !e.canStartLocked()
	if len(newest.followers) == 0 || othersNeedTheSlot || r.stream.doomed() {
		return nil
	}
	next := newest.followers[0]
	t := next.task
	if !next.needsSuccess || !t.mayStart() || !r.stream.holdsAllBlockers(t) {
		return nil
	}
	e.assignLocked(t, newest.slot)
	if !t.mayStart() {
		return nil
	}
	return t
}

// offerLocked reports whether the device has started a task. If it fails to, the task has the error.
// Only this runner completes the task's blockers, so nothing else touches it while the lock is dropped.
func (r *runner) offerLocked(t *task) bool {
	e := r.executor
	e.markOnDeviceLocked(t, true)
	e.mu.Unlock()
	started, err := r.start(t)
	e.mu.Lock()
	t.offered = true
	t.err = err
	t.started = started && err == nil
	if t.started {
		r.stream.push(t)
		return true
	}
	e.noteLossLocked(status.Of(err))
	e.markOnDeviceLocked(t, false)
	return false
}

// markOnDeviceLocked tells the host whose work a fault may be. Any of it can be reported on any stream.
func (e *executor) markOnDeviceLocked(t *task, on bool) {
	if e.asynchronous != nil && !e.lost {
		e.page.OnDevice.Set(t.id, on)
	}
}

func (e *executor) noteLossLocked(code status.Code) {
	if code == status.DeviceLost {
		e.lost = true
	}
}

func (r *runner) start(t *task) (started bool, err error) {
	r.begin(t)
	if err := r.bind(); err != nil {
		return false, err
	}
	t.work.Commands = t.commands.commands
	t.work.Recording = t.commands.recordingFrom(0)
	err = r.withBreadcrumb(func() error {
		var err error
		started, err = r.executor.asynchronous.Start(&t.work)
		return err
	})
	return started, err
}

// finish waits for a task. skipped is why it would not have been started, had that been known in time.
func (r *runner) finish(t *task, skipped error) *wire.Completion {
	r.resume(t)
	err := r.withBreadcrumb(func() error { return r.executor.asynchronous.Finish(&t.work) })
	if skipped != nil && status.Of(err) != status.DeviceLost {
		err = skipped
	}
	return r.complete(err)
}
