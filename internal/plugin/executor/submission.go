package executor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/limits"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

const maxTimings = 1 << 20

// execute runs the submission that has just been decoded.
func (e *executor) execute() *wire.Completion {
	s, c := &e.submit, &e.completion
	*c = wire.Completion{ID: s.ID}
	for len(e.failed) > 0 && e.failed[0] <= s.Acknowledged {
		e.failed = e.failed[1:]
	}
	e.work.Cancel = &e.page.Cancel[s.ID%wire.Window]
	e.page.Running.Store(s.ID)
	err := e.attempt()
	e.page.Running.Store(0)
	if err == nil && e.work.Cancel.Load() != 0 {
		err = status.Cancelled
	}
	if err == nil {
		return c
	}
	e.failed = append(e.failed, s.ID)
	c.Code, c.Message = max(status.Of(err), status.Cancelled), wire.Clip(err.Error())
	if at, ok := errors.AsType[*hal.CommandError](err); ok {
		c.Command = e.page.Base.Load() + uint32(at.Command) + 1
		if c.HasWorkgroup = at.Workgroup != nil; c.HasWorkgroup {
			c.Workgroup = *at.Workgroup
		}
	}
	if failure, ok := errors.AsType[*mapError](err); ok {
		c.Requested = failure.size
	}
	return c
}

func (e *executor) attempt() error {
	for _, id := range e.submit.After {
		if _, failed := slices.BinarySearch(e.failed, id); failed {
			return status.Aborted
		}
	}
	r, ok := e.lookup(e.submit.Recording).(*recording)
	if !ok {
		return fmt.Errorf("the host named an unknown recording %d", e.submit.Recording)
	}
	if r.err != nil {
		return r.err
	}
	e.table = e.table[:0]
	for _, entry := range e.submit.Table {
		var resolved hal.Range
		if entry.Segment != 0 {
			var err error
			if resolved, err = e.resolve(entry); err != nil {
				return err
			}
		}
		e.table = append(e.table, resolved)
	}
	r.bind(e.table)
	return e.play(r)
}

// play stops before each indirect dispatch to read and check its grid, so that no driver needs to.
func (e *executor) play(r *recording) error {
	next := 0
	for _, stop := range r.stops {
		if err := e.runCommands(r, next, stop); err != nil || e.work.Cancel.Load() != 0 {
			return err
		}
		e.page.Base.Store(uint32(stop))
		dispatch := r.commands[stop].(*hal.Dispatch)
		if err := e.readGrid(dispatch, *r.indirect[stop]); err != nil {
			return &hal.CommandError{Err: err}
		}
		if next = stop; limits.Empty(dispatch.Grid) {
			next++
		}
	}
	return e.runCommands(r, next, len(r.commands))
}

func (e *executor) readGrid(dispatch *hal.Dispatch, source hal.Range) error {
	counts := source.Host
	if source.Memory != nil {
		counts = make([]byte, source.Length)
		e.work.Commands = []hal.Command{&hal.Copy{Source: source, Target: hal.Range{Host: counts, Length: source.Length}}}
		if err := e.device.Execute(&e.work); err != nil {
			return err
		}
	}
	for axis := range dispatch.Grid {
		dispatch.Grid[axis] = binary.LittleEndian.Uint32(counts[4*axis:])
	}
	return limits.CheckGrid(&e.limits, &dispatch.Executable.Info().Exports[dispatch.Export], dispatch.Grid)
}

func (e *executor) runCommands(r *recording, from, to int) error {
	if !e.submit.Timed {
		return e.runTogether(r, from, to)
	}
	for i := from; i < to; i++ {
		if _, barrier := r.commands[i].(*hal.Barrier); barrier {
			continue
		}
		start := time.Now()
		if err := e.runTogether(r, i, i+1); err != nil {
			return err
		}
		if c := &e.completion; len(c.Timings) < maxTimings {
			c.Timings = append(c.Timings, wire.Timing{Command: uint32(i), Start: start.UnixNano(), Duration: int64(time.Since(start))})
		}
	}
	return nil
}

func (e *executor) runTogether(r *recording, from, to int) error {
	if from == to || e.work.Cancel.Load() != 0 {
		return nil
	}
	e.page.Base.Store(uint32(from))
	e.work.Commands = r.commands[from:to:to]
	return e.device.Execute(&e.work)
}
