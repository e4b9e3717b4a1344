package executor

import (
	"time"

	"github.com/ireerun/ireerun/internal/platform"
)

const (
	// The standby looks at waiting work after shortestLook. While the other runners keep up, it looks less and less often.
	shortestLook, longestLook = 100 * time.Microsecond, time.Millisecond
	// reviewTime is how often it looks at tasks that are held back.
	reviewTime = 5 * time.Millisecond
	// worthSharing is the time for a submission from which a second thread gains more than waking it costs.
	worthSharing = 25 * time.Microsecond
)

// standByLocked returns when this runner is needed: there is work that it could start, and the others are not getting
// through theirs. Until the host rings for work that overlaps, it sleeps with no timer.
func (e *executor) standByLocked() {
	e.standingBy = true
	defer func() { e.standingBy = false }()
	for look := shortestLook; !e.stopping.Load(); {
		before := e.completed
		e.publishReadyLocked()
		e.mu.Unlock()
		if !e.hasWork() {
			e.sleepAsStandby()
			e.mu.Lock()
			e.reviewHeldLocked()
			continue
		}
		platform.Nap(look)
		e.mu.Lock()
		if !e.listening {
			e.receiveLocked()
		}
		done := e.completed - before
		e.reviewHeldLocked()
		slow := time.Duration(done)*worthSharing < look
		coreIsFree := e.executingLocked() < e.sideBySide()
		switch {
		case e.firstReady != nil && !e.canStartLocked():
			e.skipCancelledLocked()
		case e.firstReady != nil && (done == 0 || slow && coreIsFree):
			return
		}
		if slow && e.executingLocked() < len(e.slots) {
			look = shortestLook
		} else {
			look = min(2*look, longestLook)
		}
	}
}

func (e *executor) sleepAsStandby() {
	if e.anyHeld.Load() {
		e.page.StandbyBell.Sleep(e.hasWork, reviewTime)
		return
	}
	e.page.StandbyBell.Sleep(func() bool { return e.hasWork() || e.anyHeld.Load() }, 0)
}

// recruitLocked wakes a parked runner or starts a new one, which will take the first free role.
func (e *executor) recruitLocked() {
	switch {
	case e.recruiting:
	case e.parked > 0:
		e.recruiting = true
		e.parked--
		e.unpark.Signal()
	case e.runnerCount <= len(e.slots): // One more than can execute, so that there is always a standby.
		e.recruiting = true
		e.runnerCount++
		e.runners.Go(e.run)
	}
}
