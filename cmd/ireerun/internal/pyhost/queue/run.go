package queue

import (
	"context"
	"fmt"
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
	life, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(m.life, func() { cancel(context.Cause(m.life)) })()

	m.queue.mu.Lock()
	t := m.turnLocked(args, nil)
	m.queue.mu.Unlock()
	if err := t.await(life); err != nil {
		m.queue.interrupt(ctx, t.needs()...)
		return nil, err
	}
	return function.Call(life, args.resolved()...)
}

// Start queues a call, and returns it with its results. The caller holds each of them. The arguments' arrays must be its own.
// Start blocks while the queue is full, and only that is governed by ctx. Any timeout begins when the call does.
func (m *Model) Start(ctx context.Context, timeout time.Duration, function Function, args Arguments) (*Call, []*Value, error) {
	weight := min(max(args.size(), leastWeight), capacity)
	if err := m.admit(ctx, args, weight); err != nil {
		args.Close()
		return nil, nil, err
	}

	life, cancel := context.WithCancelCause(m.life)
	results := make([]*Value, len(function.Outputs()))
	c := &Call{
		model:    m,
		function: function.Name(),
		cancel:   cancel,
		done:     make(chan struct{}),
		cleared:  make(chan struct{}),
		results:  results,
		holds:    2 + len(results),
	}
	for i := range results {
		results[i] = &Value{queue: m.queue, maker: c, holds: 2}
	}
	m.queue.mu.Lock()
	c.turn = m.turnLocked(args, c)
	m.holds++
	m.queue.mu.Unlock()

	go func() {
		c.err = c.run(life, timeout, function, args)
		cancel(nil)
		args.Close()
		m.queue.room.Release(weight)
		c.finish()
		c.clear()
		m.Release()
	}()
	return c, results, nil
}

// admit waits for room in the queue.
func (m *Model) admit(ctx context.Context, args Arguments, weight int64) error {
	if m.queue.room.Acquire(ctx, weight) == nil {
		return nil
	}
	m.queue.mu.Lock()
	t := m.turnLocked(args, nil)
	m.queue.mu.Unlock()
	m.queue.interrupt(ctx, t.needs()...)
	return fmt.Errorf("%w while the queue of started calls was full", status.FromContext(ctx))
}

func (c *Call) run(ctx context.Context, timeout time.Duration, function Function, args Arguments) error {
	if err := c.turn.await(ctx); err != nil {
		return err
	}
	running := c.model.running
	select {
	case running <- struct{}{}:
		defer func() { <-running }()
	case <-ctx.Done():
		return status.FromContext(ctx)
	}
	ctx, cancel := WithTimeout(ctx, timeout)
	defer cancel()
	items, err := function.Call(ctx, args.resolved()...)
	for i, item := range items {
		c.results[i].item = item
	}
	return err
}

func (c *Call) finish() {
	c.model.queue.mu.Lock()
	results := c.results
	c.results = nil
	c.model.queue.mu.Unlock()
	for _, result := range results {
		result.Release()
	}
	c.Release()
	close(c.done)
}

// clear waits for the calls that its own followers must not overtake, and then lets go of them, so that a chain holds no memory.
// Makers are not among those, since whoever has a value waits for its maker.
func (c *Call) clear() {
	for _, earlier := range c.turn.sharers {
		<-earlier.cleared
	}
	if c.turn.previous != nil {
		<-c.turn.previous.cleared
		c.stateLost = c.turn.previous.stateAfter()
	}
	c.model.queue.mu.Lock()
	c.turn = turn{}
	c.model.queue.mu.Unlock()
	close(c.cleared)
}
