package executor

import (
	"errors"
	"fmt"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// recording is commands as the host defined them. The executor's lock guards it.
type recording struct {
	source []wire.Command
	kind   kind
	// idle has the translations that no task is using. There are as many as tasks have ever executed it at once.
	idle []*playable
}

// Close frees what the device has kept for the commands.
func (r *recording) Close() error {
	var err error
	for _, p := range r.idle {
		err = errors.Join(err, closeKept(&p.first))
		for _, later := range p.later {
			err = errors.Join(err, closeKept(later))
		}
	}
	return err
}

func closeKept(r *hal.Recording) error {
	if r.Kept == nil {
		return nil
	}
	return r.Kept.Close()
}

// borrow returns a translation for one task to patch and execute.
func (r *recording) borrow(o *objects) (*playable, error) {
	last := len(r.idle) - 1
	if last < 0 {
		return o.translate(r.source)
	}
	p := r.idle[last]
	r.idle = r.idle[:last]
	return p, nil
}

func (r *recording) giveBack(p *playable) { r.idle = append(r.idle, p) }

// playable is a recording in the form that a driver takes. A submission only patches the ranges that lie in slots.
type playable struct {
	commands []hal.Command
	patches  []patch
	indirect []indirectDispatch // In order.
	// Indirect dispatches cut the commands into runs, and the device sees each run as a recording.
	first hal.Recording
	later map[int]*hal.Recording // By the run's first command.
}

// recordingFrom returns the recording of the run that starts at a command.
func (p *playable) recordingFrom(command int) *hal.Recording {
	if command == 0 {
		return &p.first
	}
	if p.later == nil {
		p.later = map[int]*hal.Recording{}
	}
	if p.later[command] == nil {
		p.later[command] = new(hal.Recording)
	}
	return p.later[command]
}

type patch struct {
	target         *hal.Range
	slot           uint32
	offset, length int64
}

type indirectDispatch struct {
	command int
	grid    *hal.Range
}

func (o *objects) translate(source []wire.Command) (*playable, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := &playable{commands: make([]hal.Command, len(source))}
	for i := range source {
		command, targets, err := o.translateCommandLocked(&source[i])
		if err != nil {
			return nil, err
		}
		p.commands[i] = command
		if source[i].Op == wire.OpDispatchIndirect {
			p.indirect = append(p.indirect, indirectDispatch{i, targets[len(targets)-1]})
		}
		for j, r := range source[i].Ranges {
			if r.Segment == 0 {
				p.patches = append(p.patches, patch{targets[j], r.Slot, r.Offset, r.Length})
				continue
			}
			*targets[j], err = o.resolveLocked(r)
			if err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

// translateCommandLocked returns a command, and where each of its ranges goes.
func (o *objects) translateCommandLocked(c *wire.Command) (hal.Command, []*hal.Range, error) {
	switch c.Op {
	case wire.OpBarrier:
		return &hal.Barrier{}, nil, nil
	case wire.OpFill:
		fill := &hal.Fill{Pattern: c.Words[0], PatternSize: int(c.Words[1])}
		return fill, []*hal.Range{&fill.Target}, nil
	case wire.OpUpdate:
		update := &hal.Copy{Source: hal.Range{Host: c.Data, Length: int64(len(c.Data))}}
		return update, []*hal.Range{&update.Target}, nil
	case wire.OpCopy:
		transfer := &hal.Copy{}
		return transfer, []*hal.Range{&transfer.Source, &transfer.Target}, nil
	case wire.OpDispatch, wire.OpDispatchIndirect:
		code, ok := o.byID[c.Executable].(hal.Executable)
		if !ok {
			return nil, nil, fmt.Errorf("the host named an unknown executable %d", c.Executable)
		}
		ranges := make([]hal.Range, len(c.Ranges))
		targets := make([]*hal.Range, len(ranges))
		for i := range ranges {
			targets[i] = &ranges[i]
		}
		dispatch := &hal.Dispatch{Executable: code, Export: int(c.Export), Grid: c.Grid, Constants: c.Words, Bindings: ranges}
		if c.Op == wire.OpDispatchIndirect {
			dispatch.Bindings = ranges[: len(ranges)-1 : len(ranges)-1]
		}
		return dispatch, targets, nil
	}
	return nil, nil, fmt.Errorf("the host sent an unknown command %d", c.Op)
}

// bind patches in a submission's binding table.
func (p *playable) bind(table []hal.Range) {
	for _, patch := range p.patches {
		slot := &table[patch.slot]
		length := patch.length
		if length == wire.ToEnd {
			length = slot.Length - patch.offset
		}
		if slot.Memory != nil {
			*patch.target = hal.Range{Memory: slot.Memory, Offset: slot.Offset + patch.offset, Length: length}
		} else {
			*patch.target = hal.Range{Host: slot.Host[patch.offset:][:length:length], Length: length}
		}
	}
}
