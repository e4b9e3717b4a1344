package command

import (
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// Operand is a range of a block, or, if Block is nil, of whatever a submission puts in Slot.
// For a slot, Offset counts from the start of that, and a Length of -1 stands for the rest.
type Operand struct {
	memory.Range
	Slot int
}

// resolve is for a table that has been checked.
func (o Operand) resolve(table []memory.Range) memory.Range {
	if o.Block != nil {
		return o.Range
	}
	entry := table[o.Slot]
	if o.Length == wire.ToEnd {
		o.Length = entry.Length - o.Offset
	}
	return memory.Range{Block: entry.Block, Offset: entry.Offset + o.Offset, Length: o.Length}
}

func (o Operand) onWire() wire.Range {
	if o.Block == nil {
		return wire.Range{Slot: uint32(o.Slot), Offset: o.Offset, Length: o.Length}
	}
	return wire.Range{Segment: o.Block.Segment().ID, Offset: o.Offset, Length: o.Length}
}

// command is a [wire.Command] whose operands and executable are still objects.
type command struct {
	wire.Command
	executable *Executable
	operands   []Operand
}

// access is how commands use a range. A binding does not say whether it is written, so only a transfer sets written.
type access struct{ dispatched, written bool }

func (a *access) add(other access) {
	a.dispatched = a.dispatched || other.dispatched
	a.written = a.written || other.written
}

// access returns how the command uses one of its operands.
func (c *command) access(operand int) access {
	last := operand == len(c.operands)-1
	switch c.Op {
	case wire.OpDispatch:
		return access{dispatched: true}
	case wire.OpDispatchIndirect:
		return access{dispatched: !last}
	default:
		return access{written: last}
	}
}

// taker returns the name of the provider whose kernel runs in place of the command, or "".
func (c *command) taker() string {
	if c.executable == nil {
		return ""
	}
	return c.executable.Taker(int(c.Export))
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
