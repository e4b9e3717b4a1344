package device

import (
	"sync"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// submission is a recording with its binding table. It holds both until the plugin is done with them.
type submission struct {
	recording *Recording
	table     []Range
	losses    uint64    // The runtime's count when it was sent.
	sent      time.Time // Set if it is being profiled.
}

var submissions = sync.Pool{New: func() any { return new(submission) }}

// Release implements [sched.Work].
func (w *submission) Release() {
	for _, r := range w.table {
		if r.Block != nil {
			r.Block.Release()
		}
	}
	w.recording.Release()
	*w = submission{table: w.table[:0]}
	submissions.Put(w)
}

// check fails if any memory that the work uses is lost. The caller knows whether any can be.
func (w *submission) check(needed bool) error {
	if !needed {
		return nil
	}
	for _, r := range w.table {
		if r.Block != nil && r.Block.segment.err() != nil {
			return r.Err()
		}
	}
	for segment := range w.recording.segments {
		if err := segment.err(); err != nil {
			return err
		}
	}
	return nil
}

// Submit runs a finished recording once wait is reached, and then signals signal. It copies table.
func (r *Recording) Submit(call *sched.Call, wait, signal sched.Points, table []Range, origin sched.Origin) error {
	if !r.finished {
		return status.Errorf(status.FailedPrecondition, "the command buffer has not been finalized")
	}
	staged, err := r.checkTable(table)
	switch {
	case err != nil:
		return err
	case len(r.commands) == 0:
		return call.Barrier(wait, signal, origin)
	case staged || r.staged || r.split:
		return r.submitInSteps(call, wait, signal, table, origin)
	}
	work := submissions.Get().(*submission)
	work.recording, work.table = r, append(work.table, table[:len(r.slots)]...)
	for i, entry := range work.table {
		if r.slots[i].used {
			entry.Block.Retain()
		} else {
			work.table[i] = Range{}
		}
	}
	r.Retain()
	return call.Submit(r.link.queue, wait, signal, work, origin)
}

// checkTable also reports whether an entry has to be staged.
func (r *Recording) checkTable(table []Range) (staged bool, err error) {
	for slot, use := range r.slots {
		if !use.used {
			continue
		}
		if slot >= len(table) || table[slot].Block == nil {
			return false, status.Errorf(status.InvalidArgument, "the command buffer uses slot %d, which its binding table leaves empty", slot)
		}
		entry := table[slot]
		switch {
		case entry.Length < use.length:
			return false, status.Errorf(status.OutOfRange, "the command buffer uses %d bytes of slot %d, whose buffer has %d", use.length, slot, entry.Length)
		case use.alignment > 1 && entry.Offset%use.alignment != 0:
			return false, status.Errorf(status.InvalidArgument, "the buffer in slot %d is not aligned to a fill's pattern of %d bytes", slot, use.alignment)
		case use.written && entry.Block.ReadOnly():
			return false, entry.checkWritable()
		}
		staged = staged || !entry.Block.segment.usableBy(r.session, use.dispatched)
	}
	for _, i := range r.copies {
		operands := r.commands[i].operands
		if err := checkOverlap(operands[0].resolve(table), operands[1].resolve(table)); err != nil {
			return false, err
		}
	}
	return staged, nil
}

// resolve is for a table that has been checked.
func (o Operand) resolve(table []Range) Range {
	if o.Block != nil {
		return o.Range
	}
	entry := table[o.Slot]
	if o.Length == wire.ToEnd {
		o.Length = entry.Length - o.Offset
	}
	return Range{entry.Block, entry.Offset + o.Offset, o.Length}
}

// Once submits what record records, once.
func (s *Session) Once(call *sched.Call, wait, signal sched.Points, origin sched.Origin, record func(*Recording) error) error {
	r := s.NewRecording()
	defer r.Release()
	if err := record(r); err != nil {
		return err
	}
	r.Finish()
	return r.Submit(call, wait, signal, nil, origin)
}

// Copy queues one copy.
func (s *Session) Copy(call *sched.Call, wait, signal sched.Points, target, source Range, origin sched.Origin) error {
	return s.Once(call, wait, signal, origin, func(r *Recording) error { return r.Copy(Operand{Range: target}, Operand{Range: source}) })
}
