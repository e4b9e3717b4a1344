package natives

import (
	"errors"
	"time"

	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

func fenceNatives() []native {
	return []native{
		{"fence.create", "device I", "r", fenceCreate},
		{"fence.create", "device i", "r", fenceCreate},
		{"fence.join", "I [ fence? ]", "r", fenceJoinWithFlags},
		{"fence.join", "[ fence? ]", "r", fenceJoin},
		{"fence.await", "i I [ fence? ]", "i", fenceAwaitWithFlags},
		{"fence.await", "i [ fence? ]", "i", fenceAwait},
		{"fence.query", "fence?", "i", fenceQuery},
		{"fence.signal", "fence?", "v", fenceSignal},
		{"fence.fail", "fence? i", "v", fenceFail},
	}
}

// madeFence is a fence with a timeline of its own.
type madeFence struct {
	fence    Fence
	timeline sched.Timeline
	site     vm.Site
	maker    *Host
}

func (m *madeFence) makeTimeline() {
	m.fence = Fence{points: m.maker.MakeFence(&m.timeline, &m.site)}
}

// joinedFence is a fence over other timelines.
type joinedFence struct {
	fence  Fence
	points [3]sched.Point
}

// Fence returns points as a fence for the module, which lasts as long as the host is not reused.
func (h *Host) Fence(points sched.Points) vm.Value {
	h.Import(points)
	joined := takeCounted(h, h.joins[:], &h.joinCount)
	joined.fence.points = points
	return vm.Value{Ref: &joined.fence}
}

// ForgetJoins is for a function that has returned. Its joined fences point into the hosts of earlier calls, so in a
// chain of calls the last would keep all the others. Only those that visitKept shows stay as they are.
func (h *Host) ForgetJoins(visitKept func(see func(vm.Ref))) {
	var kept [len(h.joins)]bool
	visitKept(func(ref vm.Ref) {
		for i := range h.joinCount {
			kept[i] = kept[i] || ref == &h.joins[i].fence
		}
	})
	for i := range h.joinCount {
		if !kept[i] {
			h.joins[i] = joinedFence{}
		}
	}
}

func fenceCreate(h *Host, _, results []vm.Value) error {
	made := takeCounted(h, h.fences[:], &h.fenceCount)
	made.site = h.thread.Site()
	made.maker = h
	made.fence.pending = made
	if h.HoldsState() {
		made.makeTimeline() // The fence may go into a global, where other calls find it.
	}
	results[0].Ref = &made.fence
	return nil
}

// onlyFence returns the one fence that is not null, and whether there are several.
func onlyFence(fences []vm.Value) (found vm.Value, several bool) {
	for _, fence := range fences {
		if fence.Ref == nil || fence.Ref == found.Ref {
			continue
		}
		if found.Ref != nil {
			return vm.Value{}, true
		}
		found = fence
	}
	return found, false
}

func (h *Host) join(fences []vm.Value) (vm.Value, error) {
	if fence, several := onlyFence(fences); !several {
		return fence, nil
	}
	joined := takeCounted(h, h.joins[:], &h.joinCount)
	points := sched.Points(joined.points[:0])
	for _, fence := range fences {
		points = append(points, pointsOf(fence)...)
		if h.Quota != nil && len(points) > maxJoined {
			return vm.Value{}, status.Errorf(status.ResourceExhausted,
				"the fences to be joined stand for more than %d others, which is the limit in a sandbox", maxJoined)
		}
	}
	if len(points) > len(joined.points) {
		quota.AddUntilCollected(h.Quota, &points[0], pointSize*int64(cap(points)))
	}
	joined.fence.points = points.Compact()
	return vm.Value{Ref: &joined.fence}, nil
}

func fenceJoin(h *Host, args, results []vm.Value) error {
	joined, err := h.join(items(args))
	results[0] = joined
	return err
}

func fenceJoinWithFlags(h *Host, args, results []vm.Value) error {
	return fenceJoin(h, args[1:], results)
}

func fenceAwait(h *Host, args, results []vm.Value) error {
	milliseconds, fences := args[0], items(args[1:])
	return h.await(milliseconds, fences, results)
}

func fenceAwaitWithFlags(h *Host, args, results []vm.Value) error {
	milliseconds, fences := args[0], items(args[2:])
	return h.await(milliseconds, fences, results)
}

func (h *Host) await(milliseconds vm.Value, fences, results []vm.Value) error {
	timeout := sched.Forever
	if i32(milliseconds) != -1 {
		timeout = time.Duration(u32(milliseconds)) * time.Millisecond
	}
	h.runAhead = 0
	joined, err := h.join(fences)
	if err != nil {
		return err
	}
	err = h.Wait(pointsOf(joined), timeout, h.origin())
	if errors.Is(err, sched.ErrTimedOut) {
		results[0].Bits = uint64(status.DeadlineExceeded)
		return nil
	}
	return err
}

func fenceQuery(_ *Host, args, results []vm.Value) error {
	reached, err := pointsOf(args[0]).Query()
	code := status.Of(err)
	if err == nil && !reached {
		code = status.Deferred
	}
	results[0].Bits = uint64(code)
	return nil
}

func fenceSignal(h *Host, args, _ []vm.Value) error { return h.Signal(pointsOf(args[0])) }

func fenceFail(h *Host, args, _ []vm.Value) error {
	fence, code := pointsOf(args[0]), status.Code(args[1].Bits)
	if code == status.OK {
		code = status.Unknown
	}
	// The stack goes into the text, since the cause travels on to other calls that have stacks of their own.
	where := &vm.Error{Err: errors.New("the module failed a fence on purpose"), Import: h.native, Stack: h.thread.Stack()}
	fence.Fail(status.Errorf(code, "%s", where.Error()))
	return nil
}
