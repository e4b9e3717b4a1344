package conformance

import (
	"encoding/binary"
	"fmt"

	"github.com/ireerun/ireerun/internal/rawdevice"
)

// span is bytes of a buffer or, if that is nil, of the one that a submission puts in a slot.
type span struct {
	buffer         *buffer
	slot           int
	offset, length int
}

func (s span) model(table []*buffer) []byte {
	if s.buffer == nil {
		s.buffer = table[s.slot]
	}
	return s.buffer.model[s.offset:][:s.length]
}

func (s span) String() string {
	name := fmt.Sprintf("slot %d", s.slot)
	if s.buffer != nil {
		name = s.buffer.name
	}
	return fmt.Sprintf("%s[%d:%d]", name, s.offset, s.offset+s.length)
}

// command is a step that both the device and the model take. Its fields mean what those of rawdevice.Command do.
type command struct {
	op        rawdevice.Op
	spans     []span
	data      []byte
	kernel    kernel
	grid      [3]uint32
	constants []uint32
}

var barrier = command{}

func fill(target span, pattern ...byte) command {
	return command{op: rawdevice.Fill, spans: []span{target}, data: pattern}
}

func update(target span, data []byte) command {
	return command{op: rawdevice.Update, spans: []span{target}, data: data}
}

func copyTo(target, source span) command {
	return command{op: rawdevice.Copy, spans: []span{source, target}}
}

func dispatch(k kernel, grid [3]uint32, constants []uint32, bindings ...span) command {
	return command{op: rawdevice.Dispatch, kernel: k, grid: grid, constants: constants, spans: bindings}
}

func indirect(k kernel, grid span, bindings ...span) command {
	return command{op: rawdevice.DispatchIndirect, kernel: k, spans: append(bindings, grid)}
}

func row(count int) [3]uint32 { return [3]uint32{uint32(count), 1, 1} }

func encode(words ...uint32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, words)
	return data
}

func (c command) String() string {
	switch c.op {
	case rawdevice.Fill:
		return fmt.Sprintf("a fill of %v with the bytes % x", c.spans[0], c.data)
	case rawdevice.Update:
		return fmt.Sprintf("a copy from host memory to %v", c.spans[0])
	case rawdevice.Copy:
		return fmt.Sprintf("a copy from %v to %v", c.spans[0], c.spans[1])
	case rawdevice.Dispatch:
		return fmt.Sprintf("a dispatch of %s with the grid %v, constants %v and bindings %v",
			c.kernel.name, c.grid, c.constants, c.spans)
	case rawdevice.DispatchIndirect:
		return fmt.Sprintf("an indirect dispatch of %s with the bindings and grid %v", c.kernel.name, c.spans)
	default:
		return "a barrier"
	}
}

// apply does to the model what the device should do to its memory.
func (c command) apply(table []*buffer) {
	memory := make([]words, len(c.spans))
	for i, s := range c.spans {
		memory[i] = s.model(table)
	}
	switch c.op {
	case rawdevice.Fill:
		for done := copy(memory[0], c.data); done < len(memory[0]); {
			done += copy(memory[0][done:], memory[0][:done])
		}
	case rawdevice.Update:
		copy(memory[0], c.data)
	case rawdevice.Copy:
		copy(memory[1], memory[0])
	case rawdevice.DispatchIndirect:
		grid := memory[len(memory)-1]
		c.runKernel([3]uint32{grid.at(0), grid.at(1), grid.at(2)}, memory)
	case rawdevice.Dispatch:
		c.runKernel(c.grid, memory)
	}
}

func (c command) runKernel(grid [3]uint32, bindings []words) {
	for i := range grid[0] * grid[1] * grid[2] {
		c.kernel.model(i, grid[0], c.constants, bindings)
	}
}

// words is bytes as a kernel sees them.
type words []byte

func (w words) at(i uint32) uint32 { return binary.LittleEndian.Uint32(w[4*i:]) }
func (w words) set(i, word uint32) { binary.LittleEndian.PutUint32(w[4*i:], word) }
