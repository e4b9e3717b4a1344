package command

import (
	"slices"
	"sync"
	"time"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Submit runs a finished recording as a step. It copies table.
func (r *Recording) Submit(step sched.Step, table []memory.Range) error {
	if !r.finished {
		return status.Errorf(status.FailedPrecondition, "the command buffer has not been finalized")
	}
	staged, err := r.checkTable(table)
	if err == nil && r.engine.Memory.Guarded() {
		err = r.checkDeallocated(table)
	}
	switch {
	case err != nil:
		return err
	case len(r.commands) == 0:
		return step.Barrier()
	case staged || r.staged || r.split:
		return r.submitInSteps(step, table)
	}
	work := submissions.Get().(*submission)
	work.recording = r
	work.detached = step.Call.Detached()
	for slot := range r.slots {
		var entry memory.Range
		if r.slots[slot].used {
			entry = table[slot]
		}
		work.table = append(work.table, entry)
	}
	return step.Submit(r.link.Queue, work)
}

// checkTable also reports whether an entry has to be staged.
func (r *Recording) checkTable(table []memory.Range) (staged bool, err error) {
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
			return false, status.Errorf(status.OutOfRange, "the command buffer uses %d bytes of slot %d, whose buffer has %d",
				use.length, slot, entry.Length)
		case use.alignment > 1 && entry.Offset%use.alignment != 0:
			return false, status.Errorf(status.InvalidArgument, "the buffer in slot %d is not aligned to a fill's pattern of %d bytes",
				slot, use.alignment)
		case use.written && entry.Block.ReadOnly():
			return false, entry.CheckWritable()
		}
		staged = staged || !entry.Block.UsableBy(r.engine.Memory, use.dispatched)
	}
	for _, i := range r.copies {
		source, target := r.commands[i].operands[0], r.commands[i].operands[1]
		if err := checkOverlap(source.resolve(table), target.resolve(table)); err != nil {
			return false, err
		}
	}
	return staged, nil
}

// submission is a recording with its binding table. It is a [link.Work] and a [memory.Holder].
type submission struct {
	recording *Recording
	table     []memory.Range
	// detached means that its caller may go on to queue more before it has ended.
	detached bool
	sent     time.Time // Set if it is being profiled.
}

var submissions = sync.Pool{New: func() any { return new(submission) }}

func (w *submission) Blocks(yield func(*memory.Block) bool) {
	for _, entry := range w.table {
		if entry.Block != nil && !yield(entry.Block) {
			return
		}
	}
	for _, block := range w.recording.variables {
		if !yield(block) {
			return
		}
	}
}

// Shares implements [sched.Sharer].
func (w *submission) Shares(other sched.Work) bool {
	for theirs := range other.(*submission).Blocks {
		if theirs.Constant() {
			continue
		}
		for block := range w.Blocks {
			if block == theirs {
				return true
			}
		}
	}
	return false
}

func (w *submission) Acquire(at sched.Position) {
	w.recording.refs.Add(1)
	for block := range w.Blocks {
		block.BeginUse(at)
	}
}

func (w *submission) Release() {
	for block := range w.Blocks {
		block.EndUse()
	}
	w.recording.dropRef()
	*w = submission{table: w.table[:0]}
	submissions.Put(w)
}

// checkMemory fails if any memory that the work uses is lost.
func (w *submission) checkMemory() error {
	for block := range w.Blocks {
		if err := (memory.Range{Block: block}).Err(); err != nil {
			return err
		}
	}
	return nil
}

func (w *submission) Prepare(out link.Outbox, record *wire.Submit) error {
	if err := w.checkMemory(); err != nil {
		return err
	}
	r := w.recording
	var shared *link.Segment // Neighbouring entries are mostly in one segment.
	for _, entry := range w.table {
		if entry.Block == nil {
			record.Table = append(record.Table, wire.Range{})
			continue
		}
		if segment := entry.Block.Segment(); segment != shared {
			if err := r.share(out, entry.Block); err != nil {
				return err
			}
			shared = segment
		}
		record.Table = append(record.Table, wire.Range{Segment: shared.ID, Offset: entry.Offset, Length: entry.Length})
	}
	if !r.defined {
		if err := r.define(out); err != nil {
			return err
		}
	}
	record.Recording = r.id
	if out.Concurrent() {
		w.keepOrder(out, record)
	}
	record.Timed = r.engine.profile.On()
	if record.Timed {
		w.sent = clock.Now()
	}
	return nil
}

// keepOrder puts the work behind any that was queued before it on the same memory, and that its caller did not wait for.
// A binding does not say whether it is written, so only constants are exempt. Callers that do wait have no order to keep.
func (w *submission) keepOrder(out link.Outbox, record *wire.Submit) {
	for block := range w.Blocks {
		if block.Constant() {
			continue
		}
		if id, ok := out.InFlight(block.LastDetached.Load()); ok && !slices.Contains(record.Behind, id) {
			record.Behind = append(record.Behind, id)
		}
		if w.detached {
			block.LastDetached.Store(out.Ticket(record.ID))
		}
	}
}

func (r *Recording) share(out link.Outbox, block *memory.Block) error {
	return r.engine.Memory.Explain(out.Share(block.Segment()), block.Segment().Size)
}

func (r *Recording) define(out link.Outbox) error {
	for _, blocks := range [...][]*memory.Block{r.constants, r.variables} {
		for _, block := range blocks {
			if err := r.share(out, block); err != nil {
				return err
			}
		}
	}
	out.Define(r.definition())
	r.defined = true
	return nil
}

func (w *submission) Place(command uint32) fault.Place { return w.recording.numbered(command).place() }

func (w *submission) IsNative(command uint32) bool {
	c := w.recording.numbered(command)
	return c.executable != nil && c.executable.native && c.taker() == ""
}

func (w *submission) Result(call *sched.Call, completion *wire.Completion, failure error) error {
	engine := w.recording.engine
	if !w.sent.IsZero() {
		engine.profile.addSubmission(w, call.Name(), completion.Timings)
	}
	if err := w.CheckFiles(); err != nil {
		return err
	}
	if failure != nil {
		return w.explain(failure, completion.Requested)
	}
	return w.checkMemory() // Another device's crash may have damaged memory that this work was reading.
}
