package memory

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/systemtest"
)

func release(ranges ...Range) {
	for _, r := range ranges {
		r.Block.Release()
	}
}

func wantApart(t *testing.T, live []Range) {
	t.Helper()
	sorted := slices.SortedFunc(slices.Values(live), func(a, b Range) int {
		return cmp.Or(cmp.Compare(a.Block.Segment().ID, b.Block.Segment().ID), cmp.Compare(a.Offset, b.Offset))
	})
	for i := 1; i < len(sorted); i++ {
		if a, b := sorted[i-1], sorted[i]; a.Block.Segment() == b.Block.Segment() && a.End() > b.Offset {
			t.Fatalf("bytes %d to %d were handed out twice", b.Offset, a.End())
		}
	}
}

func TestBlocksNeverOverlapAndAllSpansJoinAgain(t *testing.T) {
	d, random := newHostDevice(t, 64*mib), rand.New(rand.NewPCG(1, 2))
	var live []Range
	for step := range 20000 {
		// Bursts of each kind overflow the spans that are set aside.
		if freeing := step/40%2 == 1; freeing && len(live) > 0 && random.IntN(8) > 0 {
			i := random.IntN(len(live))
			release(live[i])
			live = slices.Delete(live, i, i+1)
		} else {
			live = append(live, d.allocate(random.Int64N(2000)))
		}
		if step%200 == 0 {
			wantApart(t, live)
		}
	}
	release(live...)
	d.pool.Trim()
	if left, held := d.heap.segments.Len(), d.account.budget.held.Load(); left != 0 || held != 0 {
		t.Errorf("%d segments are left, and %d bytes held", left, held)
	}
}

func TestAllocatingAmongHolesCostsLinearSteps(t *testing.T) {
	systemtest.NeedFastPath(t, "a way to give single pages back")
	var steps []int
	for _, n := range []int64{1000, 10000} {
		// The limit is tight, so that the larger blocks have to give pages back.
		d := newHostDevice(t, n*4*pageSize)
		var kept, holes []Range
		for range n {
			kept = append(kept, d.allocate(pageSize))
			holes = append(holes, d.allocate(2*pageSize))
		}
		release(holes...)
		for range n {
			kept = append(kept, d.allocate(3*pageSize))
		}
		release(kept...)
		steps = append(steps, d.heap.steps)
	}
	if steps[0] == 0 || steps[1] > 12*steps[0] {
		t.Errorf("ten times the blocks took %d steps, against %d", steps[1], steps[0])
	}
}

func TestLimitBoundsWhatTheSystemHolds(t *testing.T) {
	const limit = 32 * mib
	d, random := newHostDevice(t, limit), rand.New(rand.NewPCG(3, 4))
	var live []Range
	for range 200 {
		size := int64(math.Pow(0.9*limit, random.Float64()))
		for d.account.Usage().InUse+roundUp(max(size, 1), Alignment) > limit {
			i := random.IntN(len(live))
			release(live[i])
			live = slices.Delete(live, i, i+1)
		}
		r := d.allocate(size)
		clear(r.Host())
		live = append(live, r)
		if resident, held := d.resident(), d.account.budget.held.Load(); resident > held || held > limit+limit/8+mib {
			t.Fatalf("%d bytes are resident, and %d counted", resident, held)
		}
	}
	release(live...)
}

func TestBlocksThatPinPagesAreCountedByThePage(t *testing.T) {
	const limit = 4 * mib
	d := newHostDevice(t, limit)
	var kept, gaps []Range
	for range limit / pageSize {
		kept = append(kept, d.allocate(Alignment))
		gaps = append(gaps, d.allocate(pageSize-Alignment))
	}
	release(gaps...)
	if _, err := d.heap.Allocate(t.Context(), limit/2, nil); !errors.Is(err, errScattered) {
		t.Errorf("got %v", err)
	}
	release(kept...)
	release(d.allocate(limit))
}

func TestPrivateSegmentsFitTheirBlocks(t *testing.T) {
	memory := &privateMemory{}
	d := newDevice(t, sched.New(), NewBudget(4096*mib), memory)
	constants, sizes := d.pool.NewConstantHeap(), []int64{65 * mib, 33 * mib, 3*mib + Alignment, 33 * mib}
	for _, size := range sizes {
		_, err := constants.Allocate(t.Context(), size, nil)
		d.check(err)
	}
	if !slices.Equal(memory.sizes, sizes) {
		t.Errorf("constants of %v bytes took %v", sizes, memory.sizes)
	}

	// A small block must not settle in a large empty segment, and keep it from making way.
	release(d.allocate(3000 * mib))
	small := d.allocate(100 * mib)
	release(d.allocate(3800*mib), small)
}

func TestCallersThatGrowAHeapAtOnceKeepOnlyTheSegmentsThatTheyNeed(t *testing.T) {
	for size, want := range map[int64]int64{Alignment: 2 * mib, 2 * mib: 4 * mib} {
		memory, budget := &privateMemory{}, NewBudget(4096*mib)
		d := newDevice(t, sched.New(), budget, memory)
		var other Range
		memory.meanwhile = func() { other = d.allocate(size) }
		own := d.allocate(size)
		if held := budget.held.Load(); held != want {
			t.Errorf("two blocks of %d bytes hold %d, want %d", size, held, want)
		}
		release(own, other)
	}
}

func TestDevicesShareOneBudget(t *testing.T) {
	scheduler, budget := sched.New(), NewBudget(10*mib)
	first, second := newDevice(t, scheduler, budget, nil), newDevice(t, scheduler, budget, nil)
	held := first.allocate(6 * mib)
	_, err := second.heap.Allocate(t.Context(), 5*mib, nil)
	got, ok := errors.AsType[*fault.OutOfMemory](err)
	if want := (fault.OutOfMemory{Device: "test", Requested: 5 * mib, InUse: 6 * mib, Limit: 10 * mib}); !ok || *got != want {
		t.Fatalf("got %v", err)
	}
	release(held)
	release(second.allocate(9 * mib)) // The first device has to give back its pages.
	if got, want := first.account.Usage(), (Usage{Peak: 6 * mib, Allocated: 6 * mib, Limit: 10 * mib}); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestLostMemoryLeavesTheBudget(t *testing.T) {
	d, loss := newHostDevice(t, 8*mib), errors.New("lost")
	r := d.allocate(6 * mib)
	d.pool.Drop(loss)
	d.pool.Discard()
	if !errors.Is(r.Err(), loss) || platform.Discards && d.resident() != 0 {
		t.Errorf("the block gives %v, and %d bytes are resident", r.Err(), d.resident())
	}
	release(r)
	if budget := d.account.budget; budget.inUse() != 0 || budget.held.Load() != 0 || len(budget.heaps) != 0 {
		t.Errorf("%d bytes are in use and %d held, in %d heaps", budget.inUse(), budget.held.Load(), len(budget.heaps))
	}
}
