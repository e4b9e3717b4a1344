package executor

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/limits"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

const maxTimings = 1 << 20

// runner is what one thread needs to execute a task. It uses nothing of the executor that needs the lock.
type runner struct {
	executor *executor
	task     *task
	slot     *wire.Slot
	// These are reused, so that a warm submission allocates nothing.
	work       hal.Submission
	completion wire.Completion
}

// execute returns the task's completion, which lasts until the next call.
func (r *runner) execute(t *task) *wire.Completion {
	r.task = t
	r.slot = &r.executor.slots[t.slot]
	r.work = hal.Submission{Cancel: t.cancel, Slot: t.slot, More: t.followed}
	r.completion = wire.Completion{ID: t.id}
	err := t.err
	if err == nil {
		err = r.playWithBreadcrumb()
	}
	if err == nil && r.cancelled() {
		err = status.Cancelled
	}
	if err != nil {
		r.describeFailure(err)
	}
	return &r.completion
}

func (r *runner) cancelled() bool { return r.task.cancel.Load() != 0 }

func (r *runner) playWithBreadcrumb() error {
	returned := false
	defer func() {
		if returned {
			r.slot.Running.Store(0)
		} else {
			r.slot.Panicked.Store(1) // The panic goes on, and ends the process.
		}
	}()
	r.slot.Running.Store(r.task.id)
	r.task.commands.bind(r.task.table)
	err := r.play(r.task.commands)
	returned = true
	return err
}

func (r *runner) describeFailure(err error) {
	c := &r.completion
	c.Code = status.Of(err)
	c.Message = wire.Clip(err.Error())
	if at, ok := errors.AsType[*hal.CommandError](err); ok && at != nil {
		c.Command = r.slot.Base.Load() + uint32(at.Command) + 1
		if at.Workgroup != nil {
			c.HasWorkgroup = true
			c.Workgroup = *at.Workgroup
		}
	}
	if failure, ok := errors.AsType[*mapError](err); ok {
		c.Requested = failure.size
	}
	if fault, ok := errors.AsType[memoryFault](err); ok {
		c.Address = uint64(fault.Addr())
	}
}

// memoryFault is the error of a bad access in Go code, as debug.SetPanicOnFault makes it.
type memoryFault interface {
	error
	Addr() uintptr
}

// play stops before each indirect dispatch to read and check its grid, so that no driver needs to.
func (r *runner) play(p *playable) error {
	next := 0
	for _, stop := range p.indirect {
		if err := r.runCommands(p, next, stop.command); err != nil || r.cancelled() {
			return err
		}
		r.slot.Base.Store(uint32(stop.command))
		dispatch := p.commands[stop.command].(*hal.Dispatch)
		if err := r.readGrid(dispatch, *stop.grid); err != nil {
			return &hal.CommandError{Err: err}
		}
		next = stop.command
		if limits.Empty(dispatch.Grid) {
			next++
		}
	}
	return r.runCommands(p, next, len(p.commands))
}

func (r *runner) readGrid(dispatch *hal.Dispatch, source hal.Range) error {
	counts := source.Host
	if source.Memory != nil {
		counts = make([]byte, source.Length)
		r.work.Commands = []hal.Command{&hal.Copy{Source: source, Target: hal.Range{Host: counts, Length: source.Length}}}
		if err := r.executor.device.Execute(&r.work); err != nil {
			return err
		}
	}
	for axis := range dispatch.Grid {
		dispatch.Grid[axis] = binary.LittleEndian.Uint32(counts[4*axis:])
	}
	export := &dispatch.Executable.Info().Exports[dispatch.Export]
	return limits.CheckGrid(&r.executor.info.Limits, export, dispatch.Grid)
}

// runCommands runs them one at a time if they are to be timed.
func (r *runner) runCommands(p *playable, from, to int) error {
	if !r.task.timed {
		return r.runTogether(p, from, to)
	}
	for i := from; i < to; i++ {
		if _, barrier := p.commands[i].(*hal.Barrier); barrier {
			continue
		}
		start := time.Now()
		if err := r.runTogether(p, i, i+1); err != nil {
			return err
		}
		if c := &r.completion; len(c.Timings) < maxTimings {
			c.Timings = append(c.Timings, wire.Timing{Command: uint32(i), Start: start.UnixNano(), Duration: int64(time.Since(start))})
		}
	}
	return nil
}

func (r *runner) runTogether(p *playable, from, to int) error {
	if from == to || r.cancelled() {
		return nil
	}
	if r.slot.Base.Load() != uint32(from) {
		r.slot.Base.Store(uint32(from))
	}
	r.work.Commands = p.commands[from:to:to]
	return r.executor.device.Execute(&r.work)
}
