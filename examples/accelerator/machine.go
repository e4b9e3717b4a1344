package main

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/hal"
)

// machine stands for the chip's one processor.
type machine struct {
	dispatch  *hal.Dispatch
	cancel    *atomic.Uint32
	workgroup [3]uint32
	stack     []uint32
}

func (m *machine) push(word uint32) { m.stack = append(m.stack, word) }

func (m *machine) pop() uint32 {
	word := m.stack[len(m.stack)-1]
	m.stack = m.stack[:len(m.stack)-1]
	return word
}

// run runs one workgroup.
func (m *machine) run(kernel []instruction) error {
	m.stack = m.stack[:0]
	var rounds uint32
	for at := 0; at < len(kernel); at++ {
		switch i := kernel[at]; i.opcode {
		case push:
			m.push(i.operand)
		case id:
			m.push(m.workgroup[i.operand])
		case count:
			m.push(m.dispatch.Grid[i.operand])
		case arg:
			m.push(m.dispatch.Constants[i.operand])
		case load, store:
			if err := m.access(i); err != nil {
				return err
			}
		case add, mul, xor, shr:
			right := m.pop()
			m.push(compute(i.opcode, m.pop(), right))
		case dup:
			m.push(m.stack[len(m.stack)-1])
		case repeat:
			rounds = m.pop()
			if rounds == 0 {
				at = int(i.operand)
			}
		case end:
			rounds--
			if rounds > 0 && m.cancel.Load() == 0 {
				at = int(i.operand)
			}
		}
	}
	return nil
}

func compute(op opcode, left, right uint32) uint32 {
	switch op {
	case add:
		return left + right
	case mul:
		return left * right
	case xor:
		return left ^ right
	default:
		return left >> right
	}
}

func (m *machine) access(i instruction) error {
	binding := bytesOf(m.dispatch.Bindings[i.operand])
	index := int(m.pop())
	if index >= len(binding)/4 {
		return hal.Errorf(hal.OutOfRange, "word %d is outside binding %d, which has %d", index, i.operand, len(binding)/4)
	}
	if i.opcode == load {
		m.push(binary.LittleEndian.Uint32(binding[4*index:]))
	} else {
		binary.LittleEndian.PutUint32(binding[4*index:], m.pop())
	}
	return nil
}
