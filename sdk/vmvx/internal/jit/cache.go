package jit

import (
	"slices"

	"github.com/ireerun/ireerun/internal/bytecode"
)

// cache remembers which machine registers hold slots. Its entries go from least to most recently used,
// so an instruction's operands stay while it takes a register for its result.
type cache []cached

type cached struct {
	register register
	float    bool
	// A dirty entry has a value that its slot does not have yet. No other entry overlaps it.
	valid, dirty bool
	holds        bytecode.Operand
}

func newCache(float bool, registers ...register) cache {
	c := make(cache, len(registers))
	for i, r := range registers {
		c[i] = cached{register: r, float: float}
	}
	return c
}

// use makes entry i the most recent, and returns it.
func (c cache) use(i int) *cached {
	entry := c[i]
	copy(c[i:], c[i+1:])
	c[len(c)-1] = entry
	return &c[len(c)-1]
}

// forget empties the entry without storing it.
func (e *cached) forget() {
	e.valid = false
	e.dirty = false
}

func (e *cached) overlaps(o bytecode.Operand) bool { return e.valid && overlap(e.holds, o) }

func overlap(a, b bytecode.Operand) bool { return a.Covers(b.Index) || b.Covers(a.Index) }

func operand(index uint16, wide bool) bytecode.Operand {
	if wide {
		return bytecode.Operand{Index: index, Class: bytecode.Wide}
	}
	return bytecode.Operand{Index: index}
}

func slot(index uint16) place { return memory(slotsRegister, 4*int(index)) }

func (c *compiler) loadEntry(e *cached)  { c.transfer(e, mov, vload) }
func (c *compiler) storeEntry(e *cached) { c.transfer(e, store, vstore) }

// transfer applies the instruction for an entry's kind of register to that register and its slot.
func (c *compiler) transfer(e *cached, integerOp opcode, floatOp vexOpcode) {
	wide := e.holds.Class == bytecode.Wide
	home := slot(e.holds.Index)
	if e.float {
		c.vex(scalar(floatOp, wide), false, e.register, 0, home)
	} else {
		c.op(integerOp, wide, e.register, home)
	}
}

// clean stores an entry if it is dirty and live. That changes no flags.
func (c *compiler) clean(e *cached, live *slotSet) {
	if e.dirty && live.meets(e.holds) {
		c.storeEntry(e)
		e.dirty = false
	}
}

func (c *compiler) eachEntry(do func(*cached)) {
	for _, bank := range []cache{c.integers, c.floats} {
		for i := range bank {
			do(&bank[i])
		}
	}
}

// fresh returns an emptied register: one whose value is dead if there is any, or else the least recently used.
func (c *compiler) fresh(bank cache) register {
	live := &c.live[c.pc]
	candidates := bank[:len(bank)-mostOperands]
	chosen := slices.IndexFunc(candidates, func(e cached) bool { return !e.valid || !live.meets(e.holds) })
	if chosen < 0 {
		chosen = 0
	}
	e := bank.use(chosen)
	c.clean(e, live)
	e.forget()
	return e.register
}

// mostOperands is how many of the latest registers an instruction may still need.
const mostOperands = 3

// load returns a register with a slot's value. It must not be changed.
func (c *compiler) load(bank cache, o bytecode.Operand) register {
	if i := slices.IndexFunc(bank, func(e cached) bool { return e.valid && e.holds == o }); i >= 0 {
		return bank.use(i).register
	}
	c.eachEntry(func(e *cached) {
		if e.overlaps(o) {
			c.clean(e, &c.live[c.pc])
		}
	})
	c.fresh(bank)
	e := &bank[len(bank)-1]
	e.valid = true
	e.holds = o
	c.loadEntry(e)
	return e.register
}

// assign notes that r, which came from fresh, has a slot's new value.
func (c *compiler) assign(bank cache, r register, o bytecode.Operand) {
	rest := c.live.after(c.f, c.pc)
	rest.remove(o)
	c.eachEntry(func(e *cached) {
		if e.overlaps(o) {
			c.clean(e, &rest) // The other half of a wide value may still be read.
			e.forget()
		}
	})
	e := &bank[slices.IndexFunc(bank, func(e cached) bool { return e.register == r })]
	e.valid = true
	e.dirty = true
	e.holds = o
}

func (c *compiler) read(index uint16, wide bool) register {
	return c.load(c.integers, operand(index, wide))
}

func (c *compiler) readFloat(index uint16, double bool) register {
	return c.load(c.floats, operand(index, double))
}

func (c *compiler) write(index uint16, wide bool, r register) {
	c.assign(c.integers, r, operand(index, wide))
}

func (c *compiler) writeFloat(index uint16, double bool, r register) {
	c.assign(c.floats, r, operand(index, double))
}

// later has write called after the function's other code, with the caches as they are now. It is for unlikely paths.
func (c *compiler) later(write func()) {
	pc := c.pc
	integers := slices.Clone(c.integers)
	floats := slices.Clone(c.floats)
	c.postponed = append(c.postponed, func() {
		c.pc = pc
		c.integers = integers
		c.floats = floats
		write()
	})
}
