package executor

import (
	"slices"
	"time"

	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// Many long submissions gain nothing from running at once: each would only be slower, also to cancel, and they would take
// every slot. The executor cannot know how long one will take, but submissions of one kind are mostly alike. So only a few
// of each kind run at once, and the rest are held back in order. A short one is then held back only by its own kind.

// holdLimit is how long a kind may go with none of its tasks ending, before one more is let in.
const holdLimit = time.Second

// kind stands for the function that a recording is from: its first dispatch.
type kind struct {
	executable uint64
	export     uint32
}

func kindOf(commands []wire.Command) kind {
	for i := range commands {
		if commands[i].Executable != 0 {
			return kind{commands[i].Executable, commands[i].Export}
		}
	}
	return kind{}
}

// kin is the tasks of one kind that wait for no other.
type kin struct {
	kind kind
	// admitted counts those that are ready or executing.
	admitted int
	held     []*task
	// stuckSince is when the standby first saw it with tasks held back, since one was last let in.
	stuckSince time.Time
}

func (e *executor) mostOfAKind() int { return max(4, 2*e.sideBySide()) }

// unblockLocked makes a task ready, or holds it back. While the device has little to do, tasks are not counted.
func (e *executor) unblockLocked(t *task) {
	if !e.concurrent() || t.recording == nil || e.busySlots == 0 && e.firstReady == nil {
		e.pushReadyLocked(t)
		return
	}
	k := e.kins[t.recording.kind]
	if k == nil {
		k = &kin{kind: t.recording.kind}
		e.kins[k.kind] = k
	}
	k.held = append(k.held, t)
	if k.admitted < e.mostOfAKind() {
		e.letInLocked(k)
	} else if !e.anyHeld.Load() {
		e.anyHeld.Store(true)
		e.page.StandbyBell.Ring()
	}
}

// letInLocked makes the first task that is held back ready.
func (e *executor) letInLocked(k *kin) {
	t := k.held[0]
	k.held = slices.Delete(k.held, 0, 1)
	k.admitted++
	k.stuckSince = time.Time{}
	t.kin = k
	e.pushReadyLocked(t)
}

func (e *executor) leaveKinLocked(t *task) {
	const mostIdle = 64 // Idle kinds are kept, so that a warm submission allocates nothing.
	k := t.kin
	k.admitted--
	switch {
	case len(k.held) > 0 && k.admitted < e.mostOfAKind():
		e.letInLocked(k)
	case k.admitted == 0 && len(e.kins) > mostIdle:
		delete(e.kins, k.kind)
	}
}

// reviewHeldLocked completes the tasks that were cancelled while held back, and keeps endless ones from holding any back
// for ever.
func (e *executor) reviewHeldLocked() {
	var cancelled []*task
	anyHeld := false
	for _, k := range e.kins {
		k.held = slices.DeleteFunc(k.held, func(t *task) bool {
			if t.cancel.Load() == 0 {
				return false
			}
			cancelled = append(cancelled, t)
			return true
		})
		switch {
		case len(k.held) == 0:
			k.stuckSince = time.Time{}
		case k.stuckSince.IsZero():
			k.stuckSince = time.Now()
		case time.Since(k.stuckSince) > holdLimit:
			e.letInLocked(k)
		}
		anyHeld = anyHeld || len(k.held) > 0
	}
	e.anyHeld.Store(anyHeld)
	for _, t := range cancelled {
		e.skipLocked(t)
	}
}
