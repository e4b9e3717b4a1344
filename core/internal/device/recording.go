package device

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/internal/plugin/limits"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	maxSlots = 1 << 16
	// maxRecording bounds the bytes that a recording takes, roughly.
	maxRecording = 512 << 20
	gridSize     = 12
)

// Operand is a range of a block, or, if Block is nil, of whatever a submission puts in Slot.
// For a slot, Offset counts from the start of that, and a Length of -1 stands for the rest.
type Operand struct {
	Range
	Slot int
}

// command is a [wire.Command] whose operands and executable are still objects.
type command struct {
	wire.Command
	executable *Executable
	operands   []Operand
}

// role returns how a command uses one of its operands.
func (c *command) role(operand int) (dispatched, mustWrite bool) {
	switch c.Op {
	case wire.OpDispatch:
		return true, false
	case wire.OpDispatchIndirect:
		return operand < len(c.operands)-1, false
	default:
		return false, operand == len(c.operands)-1
	}
}

// slotUse is what a recording demands of one entry of a binding table.
type slotUse struct {
	used, dispatched, written bool
	length, alignment         int64
}

// Recording is checked commands for one session. It is a [vm.Ref], and holds what its commands use.
// One goroutine records it; once finished, any may submit it.
type Recording struct {
	session  *Session
	id       uint64
	refs     atomic.Int32
	commands []command
	slots    []slotUse
	segments map[*segment]struct{}
	copies   []int // Copies with an operand in a slot, whose overlap shows only at submission.
	size     int
	finished bool

	// link runs the commands, unless they need several links, or blocks that must be staged.
	link          *link
	split, staged bool
	defined       bool // Guarded by the link's lock.
}

// NewRecording returns an empty recording.
func (s *Session) NewRecording() *Recording {
	r := &Recording{session: s, id: s.set.newID(), segments: map[*segment]struct{}{}}
	r.refs.Store(1)
	return r
}

// Session returns the session that the commands are for.
func (r *Recording) Session() *Session { return r.session }

// RefType implements [vm.Ref].
func (r *Recording) RefType() string { return "hal.command_buffer" }

// Retain implements [vm.Ref].
func (r *Recording) Retain() { r.refs.Add(1) }

// Release implements [vm.Ref].
func (r *Recording) Release() {
	if r.refs.Add(-1) != 0 {
		return
	}
	if r.defined {
		r.link.post(&wire.Release{ID: r.id})
	}
	for i := range r.commands {
		c := &r.commands[i]
		if c.executable != nil {
			c.executable.Release()
		}
		for _, operand := range c.operands {
			if operand.Block != nil {
				operand.Block.Release()
			}
		}
	}
}

// Finish ends the recording.
func (r *Recording) Finish() {
	if r.finished {
		return
	}
	if r.finished = true; r.link == nil {
		r.link = r.session.driver
	}
}

// Barrier orders what follows after what came before.
func (r *Recording) Barrier() error {
	if n := len(r.commands); n == 0 || r.commands[n-1].Op == wire.OpBarrier {
		return nil
	}
	return r.add(command{Command: wire.Command{Op: wire.OpBarrier}})
}

// Fill repeats the low size bytes of pattern over target.
func (r *Recording) Fill(target Operand, pattern uint32, size int64) error {
	if size != 1 && size != 2 && size != 4 {
		return status.Errorf(status.InvalidArgument, "a fill's pattern has %d bytes, not 1, 2 or 4", size)
	}
	if target.Offset%size != 0 || target.Length%size != 0 {
		return status.Errorf(status.InvalidArgument, "a fill of %d bytes is not aligned to its pattern of %d", target.Length, size)
	}
	pattern &= math.MaxUint32 >> (32 - 8*size)
	err := r.addTransfer(wire.Command{Op: wire.OpFill, Words: []uint32{pattern, uint32(size)}}, target)
	if err == nil && target.Block == nil && target.Length > 0 {
		r.slots[target.Slot].alignment = max(r.slots[target.Slot].alignment, size)
	}
	return err
}

// Update writes a copy of data, which is as long, to target.
func (r *Recording) Update(target Operand, data []byte) error {
	return r.addTransfer(wire.Command{Op: wire.OpUpdate, Data: slices.Clone(data)}, target)
}

// Copy copies source to target.
func (r *Recording) Copy(target, source Operand) error {
	if source.Length != target.Length {
		return status.Errorf(status.OutOfRange, "a copy has %d bytes to read and %d to write", source.Length, target.Length)
	}
	if source.Block != nil && target.Block != nil {
		if err := checkOverlap(source.Range, target.Range); err != nil {
			return err
		}
	}
	err := r.addTransfer(wire.Command{Op: wire.OpCopy}, source, target)
	if err == nil && source.Length > 0 && (source.Block == nil || target.Block == nil) {
		r.copies = append(r.copies, len(r.commands)-1)
	}
	return err
}

func checkOverlap(a, b Range) error {
	if a.Block == b.Block && a.Offset < b.Offset+b.Length && b.Offset < a.Offset+a.Length {
		return status.Errorf(status.InvalidArgument, "the source and the target of a copy of %d bytes overlap", a.Length)
	}
	return nil
}

func (r *Recording) addTransfer(c wire.Command, operands ...Operand) error {
	if length := operands[0].Length; length == 0 {
		return nil
	} else if length < 0 {
		return status.Errorf(status.InvalidArgument, "a transfer in a slot must state its length")
	}
	return r.add(command{Command: c, operands: operands})
}

// Dispatch is the arguments of [Recording.Dispatch]. The recording keeps its slices.
type Dispatch struct {
	Executable *Executable
	Export     int64
	// Grid is read from the 12 bytes of Indirect when the command runs, if that is set.
	Grid      [3]uint32
	Indirect  *Operand
	Constants []uint32
	Bindings  []Operand
}

// Dispatch refuses what is past the device's limits, and skips an empty grid.
func (r *Recording) Dispatch(d Dispatch) error {
	e := d.Executable
	if e.Session() != r.session {
		return status.Errorf(status.InvalidArgument, "executable %s is not loaded on device %s", e.Info.Name, r.session.Device.Name)
	}
	if d.Export < 0 || d.Export >= int64(len(e.Info.Exports)) {
		return status.Errorf(status.OutOfRange, "executable %s has %d functions, and no number %d", e.Info.Name, len(e.Info.Exports), d.Export)
	}
	c := command{Command: wire.Command{Op: wire.OpDispatch, Export: uint32(d.Export), Grid: d.Grid, Words: d.Constants}, executable: e, operands: d.Bindings}
	bounds, export := &e.link.info.Limits, &e.Info.Exports[d.Export]
	err := limits.CheckDispatch(bounds, export, len(d.Bindings), len(d.Constants))
	switch {
	case err != nil:
	case d.Indirect != nil && d.Indirect.Length != gridSize:
		err = status.Errorf(status.OutOfRange, "its grid is to be read from %d bytes, not %d", d.Indirect.Length, gridSize)
	case d.Indirect != nil:
		c.Op, c.operands = wire.OpDispatchIndirect, append(slices.Clip(c.operands), *d.Indirect)
	case limits.Empty(d.Grid):
		return nil
	default:
		err = limits.CheckGrid(bounds, export, d.Grid)
	}
	if err != nil {
		return &fault.Command{Device: r.session.Device.Name, Place: c.place(), Err: err}
	}
	return r.add(c)
}

func (r *Recording) add(c command) error {
	const commandSize, operandSize = 256, 64
	if r.finished {
		return status.Errorf(status.FailedPrecondition, "the command buffer has been finalized")
	}
	if r.size += commandSize + operandSize*len(c.operands) + 4*len(c.Words) + len(c.Data); r.size > maxRecording {
		return status.Errorf(status.ResourceExhausted, "a command buffer of %d commands is past the limit of %d MiB", len(r.commands), maxRecording>>20)
	}
	for i, operand := range c.operands {
		if err := r.note(operand, &c, i); err != nil {
			return err
		}
	}
	for _, operand := range c.operands {
		if operand.Block != nil {
			operand.Block.Retain()
		}
	}
	if e := c.executable; e != nil {
		e.Retain()
		r.split = r.split || r.link != nil && r.link != e.link
		r.link, c.Executable = e.link, e.id
	}
	r.commands = append(r.commands, c)
	return nil
}

func (r *Recording) note(operand Operand, c *command, index int) error {
	dispatched, written := c.role(index)
	if operand.Block != nil {
		if written && operand.Block.ReadOnly() {
			return operand.checkWritable()
		}
		r.segments[operand.Block.segment] = struct{}{}
		r.staged = r.staged || !operand.Block.segment.usableBy(r.session, dispatched)
		return nil
	}
	length := max(operand.Length, 0)
	if operand.Slot < 0 || operand.Slot >= maxSlots || operand.Offset < 0 || operand.Length < wire.ToEnd || length > math.MaxInt64-operand.Offset {
		return status.Errorf(status.OutOfRange, "no binding table has %d bytes at offset %d of slot %d", operand.Length, operand.Offset, operand.Slot)
	}
	if missing := operand.Slot + 1 - len(r.slots); missing > 0 {
		r.slots = append(r.slots, make([]slotUse, missing)...)
	}
	use := &r.slots[operand.Slot]
	use.used, use.dispatched, use.written = true, use.dispatched || dispatched, use.written || written
	use.length = max(use.length, operand.Offset+length)
	return nil
}

func (r *Recording) definition() *wire.Define {
	define := &wire.Define{ID: r.id, Commands: make([]wire.Command, len(r.commands))}
	for i := range r.commands {
		c := r.commands[i].Command
		c.Ranges = make([]wire.Range, len(r.commands[i].operands))
		for j, operand := range r.commands[i].operands {
			if c.Ranges[j] = operand.onWire(); operand.Block == nil {
				c.Ranges[j] = wire.Range{Slot: uint32(operand.Slot), Offset: operand.Offset, Length: operand.Length}
			}
		}
		define.Commands[i] = c
	}
	return define
}

// place names the command that a plugin gave as 1 plus its index.
func (r *Recording) place(number uint32) fault.Place {
	if number == 0 || int(number) > len(r.commands) {
		return fault.Place{}
	}
	return r.commands[number-1].place()
}

func (c *command) place() fault.Place {
	switch c.Op {
	case wire.OpDispatch, wire.OpDispatchIndirect:
		return fault.Place{Executable: c.executable.Info.Name, Dispatch: c.executable.Info.Exports[c.Export].Name}
	case wire.OpFill:
		return fault.Place{Transfer: "fill"}
	case wire.OpCopy, wire.OpUpdate:
		return fault.Place{Transfer: "copy"}
	default:
		return fault.Place{}
	}
}
