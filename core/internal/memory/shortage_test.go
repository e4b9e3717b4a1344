package memory

import (
	"context"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

// allocateAside starts an allocation, and returns where its error arrives.
func (d *testDevice) allocateAside(ctx context.Context, size int64) chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := d.heap.Allocate(ctx, size, nil)
		ended <- err
	}()
	return ended
}

func awaitWaiter(t *testing.T, budget *Budget) {
	await(t, "the allocation waits", func() bool {
		budget.mu.Lock()
		defer budget.mu.Unlock()
		w := budget.waiters.First()
		return w != nil && w.Value.lookAgainAt > 0
	})
}

func wantEnd(t *testing.T, ended chan error, code status.Code) {
	t.Helper()
	await(t, "the allocation ends", func() bool { return len(ended) > 0 })
	if err := <-ended; status.Of(err) != code {
		t.Errorf("got %v, want %v", err, code)
	}
}

func TestWaitForAnotherDevicesWorkEndsWithTheOwnDevice(t *testing.T) {
	budget := NewBudget(8 * mib)
	own, other := newDevice(t, sched.New(), budget, nil), newDevice(t, sched.New(), budget, nil)
	blocks := []Range{other.allocate(2 * mib), other.allocate(2 * mib), other.allocate(2 * mib)}
	other.start(context.Background(), nil, uses{blocks[0].Block, blocks[1].Block, blocks[2].Block})
	release(blocks...)
	defer other.plugin.Drain()

	ended := own.allocateAside(t.Context(), 7*mib)
	awaitWaiter(t, budget)
	own.pool.Drop(status.Errorf(status.Cancelled, "closed"))
	wantEnd(t, ended, status.Cancelled)
}

// A blocked caller that wakes may wait for the application next, so what it owes is not certain to come.
func TestAllocationDoesNotWaitForWorkBehindABlockedCaller(t *testing.T) {
	d := newHostDevice(t, 8*mib)
	promised := d.gate()
	call := new(sched.Call)
	d.check(d.domain.Begin(call, sched.Request{Context: t.Context(), Name: "caller", Signal: promised}))
	work := d.start(context.Background(), nil, uses{})
	d.queueOn(promised, 6*mib)
	woken := make(chan error)
	go func() { woken <- call.Wait(work, sched.Forever, nil) }()
	time.Sleep(50 * time.Millisecond) // It blocks meanwhile.

	wantEnd(t, d.allocateAside(t.Context(), 4*mib), status.ResourceExhausted)
	d.plugin.Drain()
	d.check(<-woken)
	d.check(call.End(nil))
	d.plugin.Drain()
}

func TestShortageEndsWithItsContextThoughNoWorkIsUnderWay(t *testing.T) {
	d := newHostDevice(t, 8*mib)
	defer release(d.allocate(5 * mib))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	w := d.account.budget.addWaiter(5*mib, nil)
	defer w.leave()
	if _, err := w.await(ctx, true); status.Of(err) != status.Cancelled {
		t.Errorf("got %v", err)
	}
}

func TestAllocationThatKeepsLosingTheRaceGivesUp(t *testing.T) {
	d := newHostDevice(t, 8*mib)
	rival := d.allocate(5 * mib)
	defer func() { release(rival) }()
	w := d.account.budget.addWaiter(5*mib, nil)
	defer w.leave()
	for range 100 {
		_, err := w.await(t.Context(), true)
		d.check(err)
		if !w.takeLastChance() {
			return
		}
		release(rival)
		rival = d.allocate(5 * mib)
	}
	t.Error("its last chances have no end")
}
