package model

import (
	"context"
	"errors"
	"fmt"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/status"
)

// call runs a turn of one job, and answers it if that succeeds.
func (m *Model) call(inst *instance, t turn) error {
	j := t.jobs[0]
	if err := m.begin(j); err != nil {
		return err
	}
	ctx, cancel := m.callContext(inst, j)
	defer cancel()
	err := m.withRoom(ctx, inst, func() error { return m.callIn(ctx, inst, j) })
	if err != nil && errors.Is(context.Cause(ctx), errSlow) && outcome.Of(err) == outcome.Deadline {
		return errSlow
	}
	if err != nil {
		return err
	}
	if j.sequence != nil && j.place.End {
		j.sequence.module.Close() // Its memory is free before its client can start another.
	}
	m.countCall(t, j.took)
	j.finish(nil)
	return nil
}

// begin fails if a job has ended. It decides that under the lock, so that abandon tells the client what really happens.
func (m *Model) begin(j *job) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if cause := status.FromContext(j.ctx); cause != nil {
		return m.endedInQueue(cause)
	}
	j.begun = m.stateful
	return nil
}

func (m *Model) callContext(inst *instance, j *job) (context.Context, context.CancelFunc) {
	switch {
	case m.stateful: // Stopping halfway could cost every client the state, so only the server's own limit does.
		cause := fmt.Errorf("the server's request_timeout of %v has passed", m.shared.Timeout)
		return context.WithTimeoutCause(m.ctx, m.shared.Timeout, cause)
	case inst.isSpare:
		m.mu.Lock()
		defer m.mu.Unlock()
		return context.WithTimeoutCause(j.ctx, m.stuckAfterLocked(), errSlow)
	}
	return j.ctx, func() {}
}

func (m *Model) callIn(ctx context.Context, inst *instance, j *job) error {
	started := clock.Now()
	function, err := m.functionFor(ctx, inst, j)
	if err != nil {
		return err
	}
	prepared := clock.Now()
	results, err := function.Call(ctx, j.args...)
	if err != nil {
		return err
	}
	defer results.Close()
	j.ran = true
	ran := clock.Now()
	err = charge(ctx, j.lease, j.wanted, results, 1)
	if err == nil {
		j.outputs, err = m.download(ctx, j.wanted, results)
	}
	if m.stateful && outcome.Of(err) == outcome.Overloaded { // That would tell the client to repeat the call.
		return outcome.OutOfMemory.Errorf("the call ran, but its results are lost: %w", err)
	}
	j.took = timing{input: prepared.Sub(started), run: ran.Sub(prepared), output: clock.Since(ran)}
	return err
}

// functionFor returns the function on the state that a job is for.
func (m *Model) functionFor(ctx context.Context, inst *instance, j *job) (*core.Function, error) {
	if j.sequence != nil {
		return m.functionOf(ctx, j.sequence)
	}
	return inst.function, m.checkState(j)
}

// charge makes a lease pay for some copies of the wanted results, in place of the inputs.
func charge(ctx context.Context, lease *budget.Lease, wanted []protocol.Selection, results core.Results, copies int64) error {
	var total int64
	var tensors []*core.Tensor
	for _, w := range wanted {
		t := results.Tensor(w.Index)
		if t == nil {
			continue
		}
		size, err := element.ByteSize(element.Type(t.Type()), t.Shape())
		if err != nil {
			return err
		}
		total += int64(size)
		tensors = append(tensors, t)
	}
	err := lease.Exchange(ctx, copies*total)
	if outcome.Of(err) == outcome.TooLarge {
		return outcome.OutOfMemory.Errorf("the results %v do not fit: %w", tensors, err)
	}
	return err
}

func (m *Model) download(ctx context.Context, wanted []protocol.Selection, results core.Results) (_ []protocol.Tensor, err error) {
	outputs := make([]protocol.Tensor, len(wanted))
	for i, w := range wanted {
		outputs[i], err = m.signature.Output(w, results, func(t *core.Tensor) (core.Array, error) { return t.Download(ctx) })
		if err != nil {
			return nil, err
		}
	}
	return outputs, nil
}
