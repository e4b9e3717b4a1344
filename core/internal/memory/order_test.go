package memory

import (
	"context"
	"sync"
	"testing"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

func TestLoopBehindAGateNeedsOnlyItsLiveBlocks(t *testing.T) {
	for name, branches := range map[string]int{"a chain": 1, "a fork and a join in each step": 3} {
		t.Run(name, func(t *testing.T) {
			d := newHostDevice(t, 64*mib)
			gate := d.gate()
			wait, carried := gate, d.allocate(mib)
			for range 200 {
				var parts uses
				var joined sched.Points
				for range branches {
					part := d.allocateAfter(wait, mib).Block
					parts = append(parts, part)
					joined = joined.Join(d.start(t.Context(), wait, uses{carried.Block, part}))
				}
				release(carried)
				carried = d.allocateAfter(joined, mib)
				wait = d.start(t.Context(), joined, append(uses{carried.Block}, parts...))
				for _, part := range parts {
					part.Release()
				}
			}
			if peak := d.account.Usage().Peak; peak > int64(branches+1)*mib {
				t.Errorf("the peak is %d MiB", peak/mib)
			}
			release(carried)
			d.check(gate.Signal())
			d.plugin.Drain()
		})
	}
}

func TestTimelineOfTheApplicationProvesNoOrder(t *testing.T) {
	d := newHostDevice(t, 64*mib)
	first, timeline := d.allocate(mib), d.gate()
	call := d.begin(t.Context())
	d.check(call.End(sched.Step{Call: call, Signal: timeline}.Submit(d.plugin.Queue, uses{first.Block})))
	release(first)
	second := d.allocateAfter(timeline, mib)
	if second.Block.Recycled() {
		t.Error("the application could signal that fence while the first block is still in use")
	}
	release(second)
	d.plugin.Drain()
}

// queueOn gives a new block to work, and drops it.
func (d *testDevice) queueOn(wait sched.Points, size int64) sched.Points {
	r := d.allocate(size)
	defer release(r)
	return d.start(context.Background(), wait, uses{r.Block})
}

func TestShortageWaitsForWorkThatWillFreeMemory(t *testing.T) {
	scheduler := sched.New()
	d, other := newDevice(t, scheduler, NewBudget(8*mib), nil), newDevice(t, scheduler, NewBudget(8*mib), nil)
	d.queueOn(other.queueOn(nil, mib), 8*mib) // It waits on the host, but only for work in flight.
	const waiters = 20
	var group sync.WaitGroup
	for range waiters {
		group.Go(func() {
			r, err := d.heap.Allocate(t.Context(), mib/4, nil)
			if err != nil {
				t.Error(err)
				return
			}
			release(r)
		})
	}
	await(t, "all allocations wait", func() bool { return d.account.budget.waiting.Load() == waiters })
	other.plugin.Drain()
	d.plugin.Drain()
	group.Wait()
}

func TestShortageWaitsForNothingElse(t *testing.T) {
	for name, occupy := range map[string]func(d *testDevice) []Range{
		"work behind a gate": func(d *testDevice) []Range {
			d.queueOn(d.gate(), 6*mib)
			return nil
		},
		"work on a block that the application keeps": func(d *testDevice) []Range {
			kept := d.allocate(6 * mib)
			d.start(context.Background(), nil, uses{kept.Block})
			return []Range{kept}
		},
		"work of another budget": func(d *testDevice) []Range {
			newDevice(d.T, d.scheduler, NewBudget(64*mib), nil).queueOn(nil, 32*mib)
			return []Range{d.allocate(6 * mib)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newHostDevice(t, 8*mib)
			defer release(occupy(d)...)
			d.queueOn(nil, Alignment) // This never ends, and would not free enough.
			if _, err := d.heap.Allocate(t.Context(), 4*mib, nil); status.Of(err) != status.ResourceExhausted {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestWaitForMemoryEndsWithItsContext(t *testing.T) {
	d := newHostDevice(t, 8*mib)
	d.queueOn(nil, 6*mib)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := d.heap.Allocate(ctx, 4*mib, nil); status.Of(err) != status.Cancelled {
		t.Errorf("got %v", err)
	}
	d.plugin.Drain()
}

func TestRecycledBlockEndsUpWithItsOwnSize(t *testing.T) {
	d := newHostDevice(t, 64*mib)
	kept := d.allocateAfter(d.queueOn(nil, 8*mib), 5*mib)
	defer release(kept)
	d.plugin.Drain()
	if usage := d.account.Usage(); !kept.Block.Recycled() || usage.InUse != 5*mib {
		t.Errorf("got %+v", usage)
	}
}

func TestShortageEndsWithTheWorkOfLinkedDevices(t *testing.T) {
	for range 10 { // A budget visits its accounts in a random order.
		scheduler, budget := sched.New(), NewBudget(8*mib)
		first, second := newDevice(t, scheduler, budget, nil), newDevice(t, scheduler, budget, nil)
		first.queueOn(second.queueOn(nil, Alignment), Alignment)
		second.plugin.Drain()
		first.plugin.Drain()
		first.queueOn(nil, Alignment)

		d := newDevice(t, scheduler, budget, nil)
		kept, call := d.allocate(6*mib), d.begin(t.Context())
		d.check(sched.Step{Call: call, Signal: call.Done()}.Submit(d.plugin.Queue, uses{kept.Block}))
		ended := d.allocateAside(t.Context(), 4*mib)
		awaitWaiter(t, budget)
		first.plugin.Drain()
		d.plugin.Drain()
		wantEnd(t, ended, status.ResourceExhausted)
		d.check(call.End(nil))
		release(kept)
	}
}

func TestOnlyMemoryThatWouldHaveDoneRenewsTheLastChance(t *testing.T) {
	d := newHostDevice(t, 8*mib)
	large, small := d.allocate(5*mib), d.allocate(mib)
	w := d.account.budget.addWaiter(5*mib, nil)
	defer w.leave()
	if again, err := w.await(t.Context(), true); again || err != nil {
		t.Fatalf("with no work under way, got %v and %v", again, err)
	}
	if !w.takeLastChance() {
		t.Error("there was no last chance")
	}
	release(small)
	if w.takeLastChance() {
		t.Error("too small a block renewed it")
	}
	release(large)
	defer release(d.allocate(5 * mib))
	if !w.takeLastChance() {
		t.Error("losing the memory to another caller did not renew it")
	}
}
