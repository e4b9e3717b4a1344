// Package queue runs the calls that Python starts, each once the calls that it follows have ended.
//
// core's own fences would not do: a function that was not compiled to be asynchronous has no results to pass on until it
// has run. A call follows those that make its arguments, those started earlier with any of the same arguments, and, if
// its module has state, all that were started earlier on that.
package queue

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ireerun/ireerun/internal/status"
)

// Calls that are not done weigh capacity at most. Each weighs the bytes of its own arguments, but at least leastWeight.
const (
	capacity    = 64 << 20
	leastWeight = capacity / 256
)

// Queue orders the calls of one runtime. All of its methods, and those of what it makes, are safe for many goroutines.
type Queue struct {
	room *semaphore.Weighted
	// unseen is told of a failure that nobody asked for and no later call took on.
	unseen func(function string, err error)

	// mu guards every field in this package that is said to be guarded.
	mu sync.Mutex
}

// New returns an empty queue. unseen is told of each failure that would otherwise be lost.
func New(unseen func(function string, err error)) *Queue {
	return &Queue{room: semaphore.NewWeighted(capacity), unseen: unseen}
}

// WithTimeout is context.WithTimeout with a cause in Python's words. A timeout of zero is none.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, timeout, timedOut(timeout))
}

type timedOut time.Duration

func (t timedOut) Error() string {
	return "the timeout of " + time.Duration(t).String() + " has passed"
}

// await waits until signal is closed. If it is closed already, the context does not count.
func await(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	default:
	}
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return status.FromContext(ctx)
	}
}
