package inference

import (
	"sync"
	"time"
)

// window decides how far a stream is read ahead of its answers, so that no request fails because of those before it.
type window struct {
	// timeout is that of each request, most bounds those that are under way, and memory is the server's for all requests.
	timeout time.Duration
	most    int
	memory  int64

	// mu guards the fields below. answered is signalled when they change.
	mu       sync.Mutex
	answered sync.Cond
	underWay int
	// pace is the slowest recent time from one answer to the next. It is zero before the first.
	pace time.Duration
	// answerSize is that of the largest recent answer.
	answerSize int64
}

func newWindow(timeout time.Duration, most int, memory int64) *window {
	w := &window{timeout: timeout, most: most, memory: memory}
	w.answered.L = &w.mu
	return w
}

// awaitTurn returns once the answers under way, and one more, can be expected within a quarter of the time and of the memory.
// It returns at the latest when no request is under way.
func (w *window) awaitTurn() {
	w.waitWhile(func() bool {
		count := w.underWay + 1
		tooSlow := w.pace == 0 || w.pace*time.Duration(count) > w.timeout/4
		tooLarge := w.answerSize*int64(count) > w.memory/4
		return count > w.most || tooSlow || tooLarge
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
func (w *window) enter() (leave func(answerSize int64)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.underWay++
	place := time.Duration(w.underWay)
	entered := time.Now()
	return func(answerSize int64) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.underWay--
		w.pace = max(time.Since(entered)/place, w.pace-w.pace/16, 1)
		w.answerSize = max(answerSize, w.answerSize-w.answerSize/16)
		w.answered.Signal()
	}
}
