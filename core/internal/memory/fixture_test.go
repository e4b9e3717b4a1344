package memory

import (
	"context"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/sched/schedtest"
)

const mib = 1 << 20

// testDevice is a pool with a plugin whose work the test ends itself.
type testDevice struct {
	*testing.T
	scheduler *sched.Scheduler
	domain    *sched.Domain
	plugin    *schedtest.Plugin
	account   *Account
	pool      *Pool
	heap      *Heap
}

func newDevice(t *testing.T, scheduler *sched.Scheduler, budget *Budget, allocator Allocator) *testDevice {
	d := &testDevice{T: t, scheduler: scheduler, domain: scheduler.NewDomain()}
	d.plugin = schedtest.New(d.domain, 1024, time.Hour)
	d.account = budget.NewAccount(d.domain)
	d.pool = NewPool(Settings{Device: "test", Account: d.account, StagingAccount: d.account, Allocator: allocator})
	d.heap = d.pool.Heap(Ordinary)
	t.Cleanup(d.pool.Trim)
	return d
}

func newHostDevice(t *testing.T, limit int64) *testDevice {
	return newDevice(t, sched.New(), NewBudget(limit), nil)
}

// privateMemory is an [Allocator] that notes what it is asked for.
type privateMemory struct {
	sizes []int64
	// meanwhile runs inside the first Allocate, if it is set.
	meanwhile func()
}

func (m *privateMemory) Allocate(_ context.Context, size int64) (*link.Segment, error) {
	m.sizes = append(m.sizes, size)
	if len(m.sizes) == 1 && m.meanwhile != nil {
		m.meanwhile()
	}
	return link.NewSegment(nil, size), nil
}

// uses is work on some blocks.
type uses []*Block

func (u uses) Acquire(at sched.Position) {
	for _, block := range u {
		block.BeginUse(at)
	}
}

func (u uses) Release() {
	for _, block := range u {
		block.EndUse()
	}
}

func (u uses) Blocks(yield func(*Block) bool) {
	for _, block := range u {
		if !yield(block) {
			return
		}
	}
}

func (d *testDevice) check(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *testDevice) allocate(size int64) Range {
	d.Helper()
	r, err := d.heap.Allocate(d.Context(), size, nil)
	d.check(err)
	return r
}

func (d *testDevice) begin(ctx context.Context) *sched.Call {
	call := new(sched.Call)
	d.check(d.domain.Begin(call, sched.Request{Context: ctx, Name: "call", Fenced: true}))
	return call
}

// allocateAfter allocates for work that waits for a fence.
func (d *testDevice) allocateAfter(wait sched.Points, size int64) Range {
	d.Helper()
	call := d.begin(d.Context())
	after := call.ClockAt(wait)
	r, err := d.heap.Allocate(d.Context(), size, &after)
	d.check(call.End(err))
	return r
}

// start queues work as a call of its own, and returns its fence.
func (d *testDevice) start(ctx context.Context, wait sched.Points, work sched.Work) sched.Points {
	d.Helper()
	call := d.begin(ctx)
	d.check(call.End(sched.Step{Call: call, Wait: wait, Signal: call.Done()}.Submit(d.plugin.Queue, work)))
	return call.Done()
}

func (d *testDevice) gate() sched.Points {
	return sched.Points{{Semaphore: d.scheduler.NewSemaphore("gate"), Value: 1}}
}

// await is for what happens on other goroutines. Its limit only keeps a failure from hanging.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(20 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}
