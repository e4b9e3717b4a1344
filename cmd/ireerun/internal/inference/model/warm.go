package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

const (
	// largestSample bounds the bytes of the request that is kept for warming up.
	largestSample = 4 << 20
	// zerosTime bounds a first call with zeros, which a model need not ever finish.
	zerosTime = 5 * time.Second
)

// sampleOf returns a copy of a request's inputs if the family needs a sample and they would do for one, or else nil.
func (m *Model) sampleOf(r *protocol.Request) *protocol.Request {
	needed := m.family.sample.Load() == nil || m.refusedSample.Load()
	midSequence := r.Sequence.ID != "" && !r.Sequence.Start
	if !needed || midSequence {
		return nil
	}
	size := 0
	for _, input := range r.Inputs {
		size += len(input.Data)
	}
	if size > largestSample {
		return nil
	}
	return copyInputs(r)
}

func copyInputs(r *protocol.Request) *protocol.Request {
	inputs := slices.Clone(r.Inputs)
	for i := range inputs {
		inputs[i].Data = slices.Clone(inputs[i].Data)
	}
	return &protocol.Request{Inputs: inputs}
}

// warmUp gives each instance a first call: a request that an earlier version answered, or else zeros.
// It fails if the version cannot answer the former. Zeros may be no valid input, so their failure proves nothing.
func (m *Model) warmUp(ctx context.Context) error {
	if sample := m.family.sample.Load(); sample != nil {
		err := m.tryOnEach(ctx, copyInputs(sample), m.shared.Timeout)
		if err == nil {
			return nil
		}
		if outcome.Of(err) != outcome.Invalid {
			return fmt.Errorf("%w\n  in a request that an earlier version answered; set warm_up = false if this one need not", err)
		}
		m.logger.Warn("the version refuses a request that an earlier one answered, so clients may have to change", "error", err)
		m.refusedSample.Store(true)
	}
	zeros := m.signature.Zeros()
	if zeros == nil {
		return m.replaceUnready(ctx, nil)
	}
	err := m.tryOnEach(ctx, zeros, min(zerosTime, m.shared.Timeout))
	if err != nil {
		m.logger.Info("the version could not be warmed up with zeros", "error", err)
	}
	return m.replaceUnready(ctx, err)
}

// tryOnEach leaves the instances with fresh state if it succeeds.
func (m *Model) tryOnEach(ctx context.Context, request *protocol.Request, limit time.Duration) error {
	args, err := m.signature.Arguments(request)
	if err != nil {
		return err
	}
	for _, inst := range m.instances {
		if err := m.withRoom(ctx, inst, func() error { return inst.try(ctx, args, limit) }); err != nil {
			return err
		}
	}
	return nil
}

func (inst *instance) try(ctx context.Context, args []any, limit time.Duration) error {
	limited, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the first call has taken %v", limit))
	defer cancel()
	results, err := inst.function.Call(limited, args...)
	results.Close()
	if inst.module.Stateful() && (err == nil || outcome.Of(err) == outcome.Invalid) {
		return errors.Join(err, inst.module.Reset(ctx))
	}
	return err
}

// replaceUnready starts afresh the instances that a first call may have left crashed, busy or with a damaged state.
func (m *Model) replaceUnready(ctx context.Context, callErr error) error {
	for i, inst := range m.instances {
		if inst.module.Ready() && outcome.Of(callErr) != outcome.Deadline {
			continue
		}
		m.family.close(inst)
		fresh, err := m.open(ctx, m.config.Runtime)
		if err != nil {
			return err
		}
		m.instances[i] = fresh
	}
	return ctx.Err()
}
