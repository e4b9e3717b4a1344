package queue

import (
	"context"
	"errors"
	"runtime"
)

var errClosed = errors.New("the model was closed")

// Module is what a [Model] needs of a core.Module.
type Module interface {
	Stateful() bool
	Reset(ctx context.Context) error
	Close() error
}

// Model is a module, with the calls that have been started on it.
type Model struct {
	queue  *Queue
	module Module
	// life governs its calls.
	life context.Context
	end  context.CancelCauseFunc
	// running has an item for each started call that runs. Each takes its memory at once, so only a few may.
	running chan struct{}

	// holds counts the owner, and the calls that are not cleared. It is guarded.
	holds int
	// last is the latest call that was started, if the module has state. It is guarded.
	last *Call
}

// Adopt takes over a module. The context governs its calls.
func (q *Queue) Adopt(ctx context.Context, module Module) *Model {
	m := &Model{queue: q, module: module, running: make(chan struct{}, max(4, 2*runtime.GOMAXPROCS(0))), holds: 1}
	m.life, m.end = context.WithCancelCause(ctx)
	return m
}

// Close cancels the calls, and unloads the module. Release is still due.
func (m *Model) Close() {
	m.end(errClosed)
	m.module.Close()
}

// Release gives up a hold. The last closes the model, so the calls that have been started still run.
func (m *Model) Release() {
	m.queue.mu.Lock()
	m.holds--
	last := m.holds == 0
	m.queue.mu.Unlock()
	if last {
		m.Close()
	}
}

// Reset gives the module fresh state, after the calls that have been started.
func (m *Model) Reset(ctx context.Context) error {
	m.queue.mu.Lock()
	last := m.last
	m.queue.mu.Unlock()
	if last != nil {
		if err := last.await(ctx, last.cleared); err != nil {
			m.queue.interrupt(ctx, last)
			return err
		}
	}
	if err := m.module.Reset(ctx); err != nil {
		return err
	}
	m.queue.mu.Lock()
	defer m.queue.mu.Unlock()
	if m.last == last {
		m.last = nil
	}
	return nil
}
