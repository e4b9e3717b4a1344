package queue

// turn is a call's place among the started ones.
type turn struct {
	// makers must succeed, and follows must be cleared. Those have previous among them, which is the model's latest call.
	makers, follows []*Call
	previous        *Call
}

// turnLocked finds a new call's place. If started is not nil, later calls will follow it.
func (m *Model) turnLocked(args Arguments, started *Call) turn {
	t := turn{previous: m.last}
	if m.last != nil {
		t.follows = append(t.follows, m.last)
	}
	args.each(func(slot *any) {
		value, ok := (*slot).(*Value)
		if !ok {
			return
		}
		if value.maker != nil {
			t.makers = append(t.makers, value.maker)
		}
		if value.lastUser != nil && value.lastUser != started {
			t.follows = append(t.follows, value.lastUser)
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

// await waits for the turn with the given kind of wait, and returns the first cause if the call must not run.
func (t turn) await(wait func(*Call, <-chan struct{}) error) error {
	for _, maker := range t.makers {
		if err := wait(maker, maker.done); err != nil {
			return err
		}
		if err := maker.passOn(); err != nil {
			return err
		}
	}
	for _, earlier := range t.follows {
		if err := wait(earlier, earlier.cleared); err != nil {
			return err
		}
	}
	if t.previous == nil {
		return nil
	}
	return t.previous.stateAfter()
}
