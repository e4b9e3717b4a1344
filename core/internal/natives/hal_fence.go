package natives

import (
	"errors"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

func fenceNatives() []native {
	return []native{
		{"fence.create", "device I", "r", fenceCreate},
		{"fence.create", "device i", "r", fenceCreate},
		{"fence.join", "I [ fence? ]", "r", func(c *Call, args, results []vm.Value) error { return fenceJoin(c, args[2:], results) }},
		{"fence.join", "[ fence? ]", "r", func(c *Call, args, results []vm.Value) error { return fenceJoin(c, args[1:], results) }},
		{"fence.await", "i I [ fence? ]", "i", func(c *Call, args, results []vm.Value) error { return fenceAwait(c, args[0], args[3:], results) }},
		{"fence.await", "i [ fence? ]", "i", func(c *Call, args, results []vm.Value) error { return fenceAwait(c, args[0], args[2:], results) }},
		{"fence.query", "fence?", "i", fenceQuery},
		{"fence.signal", "fence?", "v", fenceSignal},
		{"fence.fail", "fence? i", "v", fenceFail},
	}
}

type timelineFence struct {
	fence    Fence
	timeline sched.Timeline
}

type joinedFence struct {
	fence  Fence
	points [3]sched.Point
}

// next returns the first unused item of spare, or a new one.
func next[T any](spare []T, used *int) *T {
	if *used == len(spare) {
		return new(T)
	}
	*used++
	return &spare[*used-1]
}

// Fence returns a fence for the module, which lasts as long as the call is not reused.
func (c *Call) Fence(points sched.Points) vm.Value {
	fence := &next(c.joins[:], &c.joinCount).fence
	fence.Points = points
	return vm.Value{Ref: fence}
}

func fenceCreate(c *Call, _, results []vm.Value) error {
	fresh := next(c.fences[:], &c.fenceCount)
	fresh.fence.Points = c.MakeFence(&fresh.timeline, c.thread.Site())
	results[0].Ref = &fresh.fence
	return nil
}

// only returns the one fence that is not null, and whether there are several.
func only(fences []vm.Value) (found vm.Value, several bool) {
	for _, fence := range fences {
		if fence.Ref != nil && fence.Ref != found.Ref {
			if found.Ref != nil {
				return vm.Value{}, true
			}
			found = fence
		}
	}
	return found, false
}

func (c *Call) join(fences []vm.Value) vm.Value {
	if fence, several := only(fences); !several {
		return fence
	}
	joined := next(c.joins[:], &c.joinCount)
	joined.fence.Points = joined.points[:0]
	for _, fence := range fences {
		joined.fence.Points = joined.fence.Points.Merge(pointsOf(fence))
	}
	return vm.Value{Ref: &joined.fence}
}

func fenceJoin(c *Call, fences, results []vm.Value) error {
	results[0] = c.join(fences)
	return nil
}

func fenceAwait(c *Call, milliseconds vm.Value, fences, results []vm.Value) error {
	timeout := sched.Forever
	if i32(milliseconds) != -1 {
		timeout = time.Duration(uint32(milliseconds.Bits)) * time.Millisecond
	}
	err := c.Wait(pointsOf(c.join(fences)), timeout, c.origin())
	if errors.Is(err, sched.ErrTimedOut) {
		results[0].Bits, err = uint64(status.DeadlineExceeded), nil
	}
	return err
}

func fenceQuery(c *Call, args, results []vm.Value) error {
	reached, err := c.Env.Set.Scheduler.Query(pointsOf(args[0]))
	if results[0].Bits = uint64(status.Of(err)); err == nil && !reached {
		results[0].Bits = uint64(status.Deferred)
	}
	return nil
}

func fenceSignal(c *Call, args, _ []vm.Value) error { return c.Signal(pointsOf(args[0])) }

func fenceFail(c *Call, args, _ []vm.Value) error {
	code := status.Code(args[1].Bits)
	if code == status.OK {
		code = status.Unknown
	}
	// The stack goes into the text, since the cause travels on to other calls that have stacks of their own.
	where := &vm.Error{Err: errors.New("the module failed a fence on purpose"), Import: c.native, Stack: c.thread.Stack()}
	c.Env.Set.Scheduler.Fail(pointsOf(args[0]), status.Errorf(code, "%s", where.Error()))
	return nil
}
