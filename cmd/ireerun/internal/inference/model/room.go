package model

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ireerun/ireerun/core"
)

const (
	// A call that others crowd out is tried again this often, within this time.
	roomTries = 16
	roomTime  = 2 * time.Second
	// firstPause bounds the wait for the other calls, some of which may be long and hold nothing that is needed.
	// It doubles with each try.
	firstPause = 4 * time.Millisecond
)

// traffic knows the calls of all models on one device. The zero value is ready to use.
//
// An allocation in core waits for other calls' kernels. It cannot know that their inputs and results will soon be freed too.
type traffic struct {
	mu sync.Mutex
	// running has a channel for each call, which is closed when that ends.
	running map[chan struct{}]struct{}
	ended   int
}

// run reports whether any other call ran beside this one.
func (t *traffic) run(call func() error) (overlapped bool, _ error) {
	done := make(chan struct{})
	t.mu.Lock()
	if t.running == nil {
		t.running = map[chan struct{}]struct{}{}
	}
	t.running[done] = struct{}{}
	endedBefore := t.ended
	t.mu.Unlock()

	err := call()

	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.running, done)
	close(done)
	overlapped = len(t.running) > 0 || t.ended > endedBefore
	t.ended++
	return overlapped, err
}

// await returns when the calls that run now have ended, or the context has, or after longest.
func (t *traffic) await(ctx context.Context, longest time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	t.mu.Lock()
	running := slices.Collect(maps.Keys(t.running))
	t.mu.Unlock()
	for _, done := range running {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// withRoom runs a call, and repeats it if it ran out of memory while others held some. A call with state is not repeated.
func (m *Model) withRoom(ctx context.Context, inst *instance, call func() error) error {
	traffic := inst.traffic
	overlapped, err := traffic.run(call)
	if m.stateful || !mayFitLater(err) {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, roomTime)
	defer cancel()
	for try := 0; try < roomTries && overlapped && mayFitLater(err); try++ {
		traffic.await(patience, firstPause<<try)
		if patience.Err() != nil {
			break
		}
		overlapped, err = traffic.run(call)
	}
	return err
}

func mayFitLater(err error) bool {
	shortage, ok := errors.AsType[*core.MemoryError](err)
	return ok && shortage.Requested <= shortage.Limit
}
