package command

import (
	"math"
	"slices"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/plugin/limits"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// This file checks and records each kind of command.

// GridSize is the bytes from which an indirect dispatch reads its grid.
const GridSize = 12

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
	if err := r.addTransfer(wire.Command{Op: wire.OpFill, Words: []uint32{pattern, uint32(size)}}, target); err != nil {
		return err
	}
	if target.Block == nil && target.Length > 0 {
		slot := &r.slots[target.Slot]
		slot.alignment = max(slot.alignment, size)
	}
	return nil
}

// Update writes a copy of data, which is as long, to target.
func (r *Recording) Update(target Operand, data []byte) error {
	return r.addTransfer(wire.Command{Op: wire.OpUpdate, Data: data}, target)
}

// Copy copies source to target.
func (r *Recording) Copy(target, source Operand) error {
	if source.Length != target.Length {
		return status.Errorf(status.OutOfRange, "a copy has %d bytes to read and %d to write", source.Length, target.Length)
	}
	usesSlot := source.Block == nil || target.Block == nil
	if !usesSlot {
		if err := checkOverlap(source.Range, target.Range); err != nil {
			return err
		}
	}
	if err := r.addTransfer(wire.Command{Op: wire.OpCopy}, source, target); err != nil {
		return err
	}
	if usesSlot && source.Length > 0 {
		r.copies = append(r.copies, len(r.commands)-1)
	}
	return nil
}

func checkOverlap(a, b memory.Range) error {
	if a.Block == b.Block && a.Offset < b.End() && b.Offset < a.End() {
		return status.Errorf(status.InvalidArgument, "the source and the target of a copy of %d bytes overlap", a.Length)
	}
	return nil
}

func (r *Recording) addTransfer(c wire.Command, operands ...Operand) error {
	switch length := operands[0].Length; {
	case length == 0:
		return nil
	case length < 0:
		return status.Errorf(status.InvalidArgument, "a transfer in a slot must state its length")
	}
	return r.add(command{Command: c, operands: operands})
}

// Dispatch is the arguments of [Recording.Dispatch]. The recording keeps its slices.
type Dispatch struct {
	Executable *Executable
	Export     int64
	// Grid is read from the [GridSize] bytes of Indirect when the command runs, if that is set.
	Grid      [3]uint32
	Indirect  *Operand
	Constants []uint32
	Bindings  []Operand
}

// Dispatch refuses what is past the device's limits, and skips an empty grid.
func (r *Recording) Dispatch(d Dispatch) error {
	code, device := d.Executable, r.engine.driver.Device()
	if code.engine != r.engine {
		return status.Errorf(status.InvalidArgument, "executable %s is not loaded on device %s", code.Info.Name, device)
	}
	if d.Export < 0 || d.Export >= int64(len(code.Info.Exports)) {
		return status.Errorf(status.OutOfRange, "executable %s has %d functions, and no number %d",
			code.Info.Name, len(code.Info.Exports), d.Export)
	}
	c := command{
		Command:    wire.Command{Op: wire.OpDispatch, Export: uint32(d.Export), Grid: d.Grid, Words: d.Constants},
		executable: code,
		operands:   d.Bindings,
	}
	if err := d.checkLimits(); err != nil {
		return &fault.Command{Device: device, Place: c.place(), Err: err}
	}
	if d.Indirect != nil {
		c.Op = wire.OpDispatchIndirect
		c.operands = append(slices.Clip(c.operands), *d.Indirect)
	} else if limits.Empty(d.Grid) {
		return nil
	}
	return r.add(c)
}

func (d *Dispatch) checkLimits() error {
	bounds, export := &d.Executable.link.Info.Limits, &d.Executable.Info.Exports[d.Export]
	if err := limits.CheckDispatch(bounds, export, len(d.Bindings), len(d.Constants)); err != nil {
		return err
	}
	if d.Indirect == nil {
		return limits.CheckGrid(bounds, export, d.Grid)
	}
	if d.Indirect.Length != GridSize {
		return status.Errorf(status.OutOfRange, "its grid is to be read from %d bytes, not %d", d.Indirect.Length, GridSize)
	}
	return nil
}
