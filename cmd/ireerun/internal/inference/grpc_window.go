package inference

import (
	"sync"
	"time"
)

// window decides how far a stream is read ahead of its answers, so that no request fails because of those before it.
type window struct {
	// timeout is that of each request, and most bounds those that are under way.
	timeout time.Duration
	most    int

	// mu guards the fields below. answered is signalled when they change.
	mu       sync.Mutex
	answered sync.Cond
	underWay int
	// pace is the slowest recent time from one answer to the next. It is zero before the first.
	pace time.Duration
}

func newWindow(timeout time.Duration, most int) *window {
	w := &window{timeout: timeout, most: most}
	w.answered.L = &w.mu
	return w
}

// awaitTurn returns once one more request can expect its answer within a quarter of its time, or none is under way.
func (w *window) awaitTurn() {
	w.waitWhile(func() bool {
		return w.pace == 0 || w.underWay >= w.most || w.pace*time.Duration(w.underWay+1) > w.timeout/4
	})
}

// waitWhile asks again after each answer. It returns at the latest when no request is under way.
func (w *window) waitWhile(crowded func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.underWay > 0 && crowded() {
		w.answered.Wait()
	}
}

// enter counts a request as under way. The result must be called when it has been answered.
func (w *window) enter() (leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.underWay++
	place := time.Duration(w.underWay)
	entered := time.Now()
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.underWay--
		w.pace = max(time.Since(entered)/place, w.pace-w.pace/16, 1)
		w.answered.Signal()
	}
}
