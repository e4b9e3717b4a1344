package queue

import (
	"context"
	"slices"
)

// turn is a call's place among the started ones.
type turn struct {
	model *Model
	// makers make its arguments.
	makers []*Call
	// previous is the latest call of its model, if that has state.
	previous *Call
	// sharers are the latest calls to have its arguments, which they may change in place.
	sharers []*Call
}

// needs returns the calls whose failure is also that of this turn's.
func (t turn) needs() []*Call {
	if t.previous == nil {
		return t.makers
	}
	return append(slices.Clip(t.makers), t.previous)
}

// turnLocked finds a new call's place. If started is not nil, later calls will follow it.
func (m *Model) turnLocked(args Arguments, started *Call) turn {
	t := turn{model: m, previous: m.last}
	args.each(func(slot *any) {
		value, ok := (*slot).(*Value)
		if !ok {
			return
		}
		if value.maker != nil {
			t.makers = append(t.makers, value.maker)
		}
		if value.lastUser != nil && value.lastUser != started {
			t.sharers = append(t.sharers, value.lastUser)
		}
		if started != nil {
			value.lastUser = started
		}
	})
	if started != nil && m.module.Stateful() {
		m.last = started
	}
	return t
}

// await waits for the turn, and returns the first cause if the call must not run.
func (t turn) await(ctx context.Context) error {
	for _, maker := range t.makers {
		if err := maker.await(ctx, maker.done); err != nil {
			return err
		}
		if err := maker.passOn(t.model); err != nil {
			return err
		}
	}
	for _, sharer := range t.sharers {
		if err := sharer.await(ctx, sharer.cleared); err != nil {
			return err
		}
	}
	if t.previous == nil {
		return nil
	}
	if err := t.previous.await(ctx, t.previous.cleared); err != nil {
		return err
	}
	return t.previous.stateAfter()
}
