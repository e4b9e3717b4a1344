package budget_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
)

// Large leases can have 7000 of these bytes.
const limit = 8000

func holding(t *testing.T, b *budget.Budget, size int64) *budget.Lease {
	t.Helper()
	lease := b.Lease()
	if err := lease.Grow(size); err != nil {
		t.Fatal(err)
	}
	return lease
}

// begin returns once the call has ended or waits.
func begin(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func TestAReservationIsWholeOrNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(limit)
		first, second := b.Lease(), b.Lease()
		if err := first.Reserve(t.Context(), 5000); err != nil {
			t.Fatal(err)
		}
		if err := second.Reserve(t.Context(), 5000); outcome.Of(err) != outcome.Overloaded || b.Used() != 5000 {
			t.Fatal(err, b.Used())
		}
		holding(t, b, 2000)
		if err := first.Grow(4000); err != nil {
			t.Fatal("what was reserved was refused:", err)
		}
		first.Unreserve()
		if b.Used() != 6000 {
			t.Error(b.Used(), "bytes are lent")
		}
	})
}

func TestOnlySoManyWaitAndTheyAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(limit)
		last := holding(t, b, 7000)
		var leases []*budget.Lease
		var results []<-chan error
		for range budget.MaxWaiters + 1 {
			lease := b.Lease()
			leases = append(leases, lease)
			results = append(results, begin(func() error { return lease.Reserve(t.Context(), 4000) }))
		}
		if len(results[budget.MaxWaiters]) == 0 {
			t.Error("one too many waits")
		}
		holding(t, b, 30).Close() // A small request still gets in.
		for i := range budget.MaxWaiters {
			last.Close()
			if err := <-results[i]; err != nil {
				t.Fatal(i, err)
			}
			last = leases[i]
		}
	})
}

func TestAResultComesBeforeANewRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(limit)
		sent, running := holding(t, b, 4000), holding(t, b, 3000)
		if err := sent.Exchange(t.Context(), 4000); err != nil {
			t.Fatal("a result as large as its inputs was refused:", err)
		}
		newcomer := begin(func() error { return b.Lease().Reserve(t.Context(), 4000) })
		result := begin(func() error { return running.Exchange(t.Context(), 6000) })
		sent.Close()
		if err := <-result; err != nil || len(newcomer) > 0 || b.Used() != 6000 {
			t.Fatal(err, b.Used())
		}
		running.Close()
		if err := <-newcomer; err != nil {
			t.Error(err)
		}
	})
}

func TestAResultDoesNotWaitForTheRequestsBehindIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(limit)
		holding(t, b, 4000)
		started := time.Now()
		if err := b.Lease().Exchange(t.Context(), 4000); outcome.Of(err) != outcome.Overloaded || time.Since(started) > 0 {
			t.Error(err, "after", time.Since(started))
		}
	})
}

func TestNewRequestsLeaveRoomForResultsToGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(limit)
		first := holding(t, b, 1000)
		if err := first.Exchange(t.Context(), 3000); err != nil {
			t.Fatal(err)
		}
		first.Close()
		var queued []*budget.Lease
		for lease := b.Lease(); lease.Reserve(t.Context(), 1000) == nil; lease = b.Lease() {
			if err := lease.Grow(1000); err != nil {
				t.Fatal(err)
			}
			queued = append(queued, lease)
		}
		if len(queued) != 5 {
			t.Error(len(queued), "requests got in")
		}
		for _, lease := range queued {
			if err := lease.Exchange(t.Context(), 3000); err != nil {
				t.Error("a result was refused:", err)
			}
			lease.Close()
		}
		if err := b.Lease().Reserve(t.Context(), 7000); err != nil {
			t.Error("a request alone was refused:", err)
		}
	})
}

func TestPassingBytesOnNeedsNoRoom(t *testing.T) {
	b := budget.New(limit)
	part, whole := holding(t, b, 1000), holding(t, b, 6000)
	if err := whole.Pass(part, 3000); err != nil {
		t.Fatal(err)
	}
	whole.Close()
	if b.Used() != 3000 {
		t.Error(b.Used(), "bytes are lent")
	}
}
