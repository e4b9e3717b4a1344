package executor

import (
	"fmt"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// recording is commands in the form that a driver takes. A submission only patches the ranges that lie in slots.
type recording struct {
	commands []hal.Command
	patches  []patch
	indirect map[int]*hal.Range // The grids of indirect dispatches, by command.
	stops    []int              // The indices of those commands, in order.
	err      error
}

type patch struct {
	target         *hal.Range
	slot           uint32
	offset, length int64
}

func (*recording) Close() error { return nil }

func (e *executor) define(commands []wire.Command) *recording {
	r := &recording{commands: make([]hal.Command, len(commands)), indirect: map[int]*hal.Range{}}
	for i := range commands {
		var targets []*hal.Range
		if r.commands[i], targets, r.err = e.translate(&commands[i]); r.err != nil {
			return r
		}
		if commands[i].Op == wire.OpDispatchIndirect {
			r.indirect[i], r.stops = targets[len(targets)-1], append(r.stops, i)
		}
		for j, source := range commands[i].Ranges {
			if source.Segment == 0 {
				r.patches = append(r.patches, patch{targets[j], source.Slot, source.Offset, source.Length})
			} else if *targets[j], r.err = e.resolve(source); r.err != nil {
				return r
			}
		}
	}
	return r
}

// translate returns a command, and where each of its ranges goes.
func (e *executor) translate(c *wire.Command) (hal.Command, []*hal.Range, error) {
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
		code, ok := e.lookup(c.Executable).(hal.Executable)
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

func (r *recording) bind(table []hal.Range) {
	for _, p := range r.patches {
		slot, length := &table[p.slot], p.length
		if length == wire.ToEnd {
			length = slot.Length - p.offset
		}
		if p.target.Memory, p.target.Length = slot.Memory, length; slot.Memory != nil {
			p.target.Host, p.target.Offset = nil, slot.Offset+p.offset
		} else {
			p.target.Host, p.target.Offset = slot.Host[p.offset:p.offset+length:p.offset+length], 0
		}
	}
}
