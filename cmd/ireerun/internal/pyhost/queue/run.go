package queue

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

// Function is what a call runs.
type Function interface {
	Name() string
	Outputs() []core.Param
	Call(ctx context.Context, args ...any) (core.Results, error)
}

// Call runs a function to its end, after the started calls that it follows.
func (m *Model) Call(ctx context.Context, function Function, args Arguments) (core.Results, error) {
	defer args.Close()
	m.queue.mu.Lock()
	t := m.turnLocked(args, nil)
	m.queue.mu.Unlock()
	err := t.await(func(earlier *Call, signal <-chan struct{}) error { return earlier.await(ctx, signal) })
	if err != nil {
		return nil, err
	}
	return function.Call(ctx, args.resolved()...)
}

// Start queues a call, and returns it with its results. The caller holds each of them.
// Start blocks while the queue is full, and only that is governed by ctx. The timeout covers it all, unless it is zero.
func (m *Model) Start(ctx context.Context, timeout time.Duration, function Function, args Arguments) (*Call, []*Value, error) {
	life, cancel := context.WithCancelCause(m.life)
	life, stopTimer := WithTimeout(life, timeout)
	weight := min(max(args.detach(), leastWeight), capacity)
	if err := m.queue.admit(ctx, timeout, weight); err != nil {
		stopTimer()
		cancel(nil)
		args.Close()
		return nil, nil, err
	}

	results := make([]*Value, len(function.Outputs()))
	c := &Call{
		model:    m,
		function: function.Name(),
		cancel:   cancel,
		done:     make(chan struct{}),
		cleared:  make(chan struct{}),
		holds:    2 + len(results), // One is the goroutine's.
	}
	for i := range results {
		results[i] = &Value{queue: m.queue, maker: c, holds: 2, lastUser: c}
	}
	m.queue.mu.Lock()
	t := m.turnLocked(args, c)
	c.follows = t.follows
	m.holds++
	m.queue.mu.Unlock()

	go func() {
		c.err = m.run(life, t, function, args, results)
		stopTimer()
		cancel(nil)
		args.Close()
		for _, result := range results {
			result.Release()
		}
		close(c.done)
		c.clear(t)
		m.queue.room.Release(weight)
		c.Release()
		m.Release()
	}()
	return c, slices.Clone(results), nil
}

func (q *Queue) admit(ctx context.Context, timeout time.Duration, weight int64) error {
	if q.room.TryAcquire(weight) {
		return nil
	}
	ctx, cancel := WithTimeout(ctx, timeout)
	defer cancel()
	if q.room.Acquire(ctx, weight) != nil {
		return fmt.Errorf("%w while the queue of started calls was full", status.FromContext(ctx))
	}
	return nil
}

func (m *Model) run(ctx context.Context, t turn, function Function, args Arguments, results []*Value) error {
	err := t.await(func(earlier *Call, signal <-chan struct{}) error {
		if err := await(ctx, signal); err != nil {
			return fmt.Errorf("%w while waiting for an earlier call of %s", err, earlier.function)
		}
		return nil
	})
	if err != nil {
		return err
	}
	select {
	case m.running <- struct{}{}:
		defer func() { <-m.running }()
	case <-ctx.Done():
		return fmt.Errorf("%w while %d other calls of the model were running", status.FromContext(ctx), cap(m.running))
	}
	items, err := function.Call(ctx, args.resolved()...)
	for i, item := range items {
		results[i].item = item
	}
	return err
}

// clear waits for all that the call follows, and then lets go of them, so that a chain holds no memory.
func (c *Call) clear(t turn) {
	for _, earlier := range t.follows {
		<-earlier.cleared
	}
	if t.previous != nil {
		c.stateLost = t.previous.stateAfter()
	}
	c.model.queue.mu.Lock()
	c.follows = nil
	c.model.queue.mu.Unlock()
	close(c.cleared)
}
