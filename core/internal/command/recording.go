package command

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	maxSlots = 1 << 16
	// maxRecording bounds the bytes that a recording takes, roughly.
	maxRecording = 512 << 20
)

// These estimate the bytes that the parts of a recording take.
const (
	recordingSize = 512
	commandSize   = 256
	operandSize   = 64
	slotSize      = 64
	// blockSize includes the block and its span, since the recording may come to be their only owner.
	blockSize = 512
)

// slotUse is what a recording demands of one entry of a binding table.
type slotUse struct {
	access
	used              bool
	length, alignment int64
}

// Recording is checked commands for one engine. It is a vm.Ref, and holds what its commands use.
// One goroutine records it; once finished, any may submit it.
type Recording struct {
	engine *Engine
	id     uint64
	// owners may submit it again. refs counts its submissions, and 1 more while it has any owner.
	owners, refs atomic.Int32

	commands []command
	slots    []slotUse
	copies   []int // Copies with an operand in a slot, whose overlap shows only at submission.
	size     int
	finished bool

	// quota gets the counted bytes back when the recording is freed. It is nil outside a sandbox.
	quota   *quota.Quota
	counted int64

	// The recording owns each block of its commands once. It owns the constants for as long as it lasts. It gives up the
	// variables with its last owner, so that they can retire, and each submission has a use of them.
	constants, variables []*memory.Block
	owned                map[*memory.Block]bool // Nil once finished.
	// files are those among the constants.
	files []*memory.File

	// link runs the commands, unless they need several links, or blocks that must be staged.
	link          *link.Link
	split, staged bool
	defined       bool // Guarded by the link's lock.
}

// NewRecording returns an empty recording.
func (e *Engine) NewRecording() *Recording {
	r := &Recording{engine: e, id: link.NewID(), owned: map[*memory.Block]bool{}}
	r.owners.Store(1)
	r.refs.Store(1)
	return r
}

// CountIn makes a new recording charge q, which may be nil, for itself and its commands.
func (r *Recording) CountIn(q *quota.Quota) {
	r.quota = q
	r.count(recordingSize)
}

func (r *Recording) count(size int) {
	r.quota.Add(int64(size))
	r.counted += int64(size)
}

// RefType implements vm.Ref.
func (r *Recording) RefType() string { return "hal.command_buffer" }

// Retain implements vm.Ref.
func (r *Recording) Retain() { r.owners.Add(1) }

// Release implements vm.Ref.
func (r *Recording) Release() {
	if r.owners.Add(-1) != 0 {
		return
	}
	for _, block := range r.variables {
		block.Release()
	}
	r.dropRef()
}

func (r *Recording) dropRef() {
	if r.refs.Add(-1) != 0 {
		return
	}
	r.quota.Refund(r.counted)
	if r.defined {
		r.link.Release(r.id)
	}
	for i := range r.commands {
		if e := r.commands[i].executable; e != nil {
			e.Release()
		}
	}
	for _, block := range r.constants {
		block.Release()
	}
}

// Finish ends the recording.
func (r *Recording) Finish() {
	if r.finished {
		return
	}
	r.finished = true
	r.owned = nil
	if r.link == nil {
		r.link = r.engine.driver
	}
}

// Finished reports whether the recording can no longer change.
func (r *Recording) Finished() bool { return r.finished }

// add copies the command's Data, once that is known to fit.
func (r *Recording) add(c command) error {
	if r.finished {
		return status.Errorf(status.FailedPrecondition, "the command buffer has been finalized")
	}
	size := commandSize + operandSize*len(c.operands) + 4*len(c.Words) + len(c.Data)
	r.size += size
	if r.size > maxRecording {
		return status.Errorf(status.ResourceExhausted, "a command buffer of %d commands is past the limit of %d MiB",
			len(r.commands), maxRecording>>20)
	}
	withEncoding := 2 * int64(size) // Sending the recording to a plugin takes as much again.
	if err := r.quota.Take(withEncoding); err != nil {
		return err
	}
	r.counted += withEncoding
	c.Data = slices.Clone(c.Data)
	for i, operand := range c.operands {
		note := r.noteBlock
		if operand.Block == nil {
			note = r.noteSlot
		}
		if err := note(operand, c.access(i)); err != nil {
			return err
		}
	}
	if e := c.executable; e != nil {
		e.Retain()
		if r.link != nil && r.link != e.link {
			r.split = true
		}
		r.link = e.link
		c.Executable = e.id
	}
	r.commands = append(r.commands, c)
	return nil
}

func (r *Recording) noteBlock(operand Operand, use access) error {
	block, pool := operand.Block, r.engine.Memory
	if use.written && block.ReadOnly() {
		return operand.CheckWritable()
	}
	if !block.UsableBy(pool, use.dispatched) {
		r.staged = true
	}
	if r.owned[block] {
		return nil
	}
	r.owned[block] = true
	r.count(blockSize)
	block.Retain()
	// Another device's constant can be lost while this device lives, so each submission has to check it.
	if block.Constant() && (block.Pool() == nil || block.Pool() == pool) {
		r.constants = append(r.constants, block)
		if file := block.File(); file != nil {
			r.files = append(r.files, file)
		}
	} else {
		r.variables = append(r.variables, block)
	}
	return nil
}

func (r *Recording) noteSlot(operand Operand, use access) error {
	length := max(operand.Length, 0)
	slotExists := operand.Slot >= 0 && operand.Slot < maxSlots
	rangeExists := operand.Offset >= 0 && operand.Length >= wire.ToEnd && length <= math.MaxInt64-operand.Offset
	if !slotExists || !rangeExists {
		return status.Errorf(status.OutOfRange, "no binding table has %d bytes at offset %d of slot %d",
			operand.Length, operand.Offset, operand.Slot)
	}
	if missing := operand.Slot + 1 - len(r.slots); missing > 0 {
		r.slots = append(r.slots, make([]slotUse, missing)...)
		r.count(missing * slotSize)
	}
	slot := &r.slots[operand.Slot]
	slot.used = true
	slot.add(use)
	slot.length = max(slot.length, operand.Offset+length)
	return nil
}

func (r *Recording) definition() *wire.Define {
	define := &wire.Define{ID: r.id, Commands: make([]wire.Command, len(r.commands))}
	for i := range r.commands {
		c := r.commands[i].Command
		c.Ranges = make([]wire.Range, len(r.commands[i].operands))
		for j, operand := range r.commands[i].operands {
			c.Ranges[j] = operand.onWire()
		}
		define.Commands[i] = c
	}
	return define
}

// numbered returns the command that a plugin gave as 1 plus its index, or a blank one.
func (r *Recording) numbered(number uint32) *command {
	if number == 0 || int(number) > len(r.commands) {
		return &command{}
	}
	return &r.commands[number-1]
}
