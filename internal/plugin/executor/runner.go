package executor

import (
	"encoding/binary"
	"errors"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/clock"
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
	stream   stream
	// completion is reused, so that a warm submission allocates nothing.
	completion wire.Completion
}

// execute returns the task's completion, which lasts until the next call.
func (r *runner) execute(t *task) *wire.Completion {
	r.begin(t)
	err := t.err
	if err == nil {
		err = r.bind()
	}
	if err == nil {
		err = r.withBreadcrumb(r.play)
	}
	return r.complete(err)
}

// begin turns to a task that the device does not have.
func (r *runner) begin(t *task) {
	t.work = hal.Submission{Cancel: t.cancel, Slot: t.slot, More: t.followed}
	r.resume(t)
}

// resume turns to a task.
func (r *runner) resume(t *task) {
	r.task = t
	r.slot = &r.executor.slots[t.slot]
	r.completion = wire.Completion{ID: t.id}
	r.setBase(0)
}

// setBase says from which of the task's commands the device counts.
func (r *runner) setBase(command int) {
	if r.slot.Base.Load() != uint32(command) {
		r.slot.Base.Store(uint32(command))
	}
}

// bind patches in the task's binding table, and checks what only then is known.
func (r *runner) bind() error {
	p := r.task.commands
	p.bind(r.task.table)
	alignment := r.executor.info.Limits.BindingAlignment
	if alignment <= 1 {
		return nil
	}
	for i, command := range p.commands {
		dispatch, ok := command.(*hal.Dispatch)
		if !ok {
			continue
		}
		if err := limits.CheckAlignment(alignment, dispatch.Bindings); err != nil {
			return &hal.CommandError{Command: i, Err: err}
		}
	}
	return nil
}

// complete returns the completion of the task that ended with err.
func (r *runner) complete(err error) *wire.Completion {
	if err == nil && r.cancelled() {
		err = status.Cancelled
	}
	if err != nil {
		r.describeFailure(err)
	}
	return &r.completion
}

func (r *runner) cancelled() bool { return r.task.cancel.Load() != 0 }

// withBreadcrumb marks in the page that the driver is working for the task.
func (r *runner) withBreadcrumb(work func() error) error {
	returned := false
	defer func() {
		if returned {
			r.slot.Running.Store(0)
		} else {
			r.slot.Panicked.Store(1) // The panic goes on, and ends the process.
		}
	}()
	r.slot.Running.Store(r.task.id)
	err := work()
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
func (r *runner) play() error {
	p := r.task.commands
	next := 0
	for _, stop := range p.indirect {
		if err := r.runCommands(p, next, stop.command); err != nil || r.cancelled() {
			return err
		}
		r.setBase(stop.command)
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
		download := &hal.Copy{Source: source, Target: hal.Range{Host: counts, Length: source.Length}}
		if err := r.executeCommands([]hal.Command{download}, nil); err != nil {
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
		return r.runTogether(p, from, to, p.recordingFrom(from))
	}
	for i := from; i < to; i++ {
		if _, barrier := p.commands[i].(*hal.Barrier); barrier {
			continue
		}
		start := clock.Now()
		if err := r.runTogether(p, i, i+1, nil); err != nil {
			return err
		}
		if c := &r.completion; len(c.Timings) < maxTimings {
			c.Timings = append(c.Timings, wire.Timing{Command: uint32(i), Start: start.UnixNano(), Duration: int64(clock.Since(start))})
		}
	}
	return nil
}

func (r *runner) runTogether(p *playable, from, to int, recording *hal.Recording) error {
	if from == to || r.cancelled() {
		return nil
	}
	r.setBase(from)
	return r.executeCommands(p.commands[from:to:to], recording)
}

func (r *runner) executeCommands(commands []hal.Command, recording *hal.Recording) error {
	work := &r.task.work
	work.Commands = commands
	work.Recording = recording
	return r.executor.device.Execute(work)
}
