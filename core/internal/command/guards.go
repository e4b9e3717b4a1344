package command

import (
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// checkDeallocated refuses a command on a buffer that the module has deallocated. The table must have been checked.
func (r *Recording) checkDeallocated(table []memory.Range) error {
	for i := range r.commands {
		c := &r.commands[i]
		for j, operand := range c.operands {
			used := operand.resolve(table)
			if !used.Block.Deallocated() {
				continue
			}
			err := status.Errorf(status.OutOfRange, "it uses %s of a buffer that the module has freed", fault.Bytes(used.Length))
			if c.access(j).dispatched {
				err = status.Errorf(status.OutOfRange, "binding %d is %s of a buffer that the module has freed", j, fault.Bytes(used.Length))
			}
			return &fault.Command{Device: r.link.Device(), Place: c.place(), Err: err}
		}
	}
	return nil
}

func (w *submission) Bindings(command uint32) []link.Binding {
	c := w.recording.numbered(command)
	if c.Op != wire.OpDispatch && c.Op != wire.OpDispatchIndirect {
		return nil
	}
	var bindings []link.Binding
	for i, operand := range c.operands {
		if c.access(i).dispatched {
			r := operand.resolve(w.table)
			bindings = append(bindings, link.Binding{Segment: r.Block.Segment(), Offset: r.Offset, Length: r.Length})
		}
	}
	return bindings
}
