package jit

import "github.com/ireerun/ireerun/internal/bytecode"

// slotSet is a set of slots. It has every one from trackedSlots on.
type slotSet [trackedSlots / 64]uint64

const trackedSlots = 256

// mask returns where a register is in a set. Refs and untracked slots have no bits.
func mask(o bytecode.Operand) (word int, bits uint64) {
	if o.Class > bytecode.Wide || o.Index >= trackedSlots {
		return 0, 0
	}
	bits = 0b01
	if o.Class == bytecode.Wide {
		bits = 0b11
	}
	return int(o.Index / 64), bits << (o.Index % 64)
}

func (s *slotSet) add(o bytecode.Operand) {
	word, bits := mask(o)
	s[word] |= bits
}

func (s *slotSet) remove(o bytecode.Operand) {
	word, bits := mask(o)
	s[word] &^= bits
}

// meets reports whether the set has any part of a register.
func (s *slotSet) meets(o bytecode.Operand) bool {
	word, bits := mask(o)
	return bits == 0 || s[word]&bits != 0
}

func (s *slotSet) join(other slotSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// liveness has, for each instruction, the slots that it or a later one may read before they are written.
type liveness []slotSet

// findLiveness reports false if the function's loops nest too deeply to be worth it.
func findLiveness(f *bytecode.Function) (liveness, bool) {
	const mostPasses = 32
	live := make(liveness, len(f.Code))
	for range mostPasses {
		changed := false
		for pc := len(f.Code) - 1; pc >= 0; pc-- {
			set := live.after(f, pc)
			for _, o := range f.Writes(&f.Code[pc]) {
				set.remove(o)
			}
			for _, o := range f.Reads(&f.Code[pc]) {
				set.add(o)
			}
			if set != live[pc] {
				live[pc] = set
				changed = true
			}
		}
		if !changed {
			return live, true
		}
	}
	return nil, false
}

// after returns what is live once an instruction is done, but for the moves on its edges.
func (live liveness) after(f *bytecode.Function, pc int) (set slotSet) {
	in := &f.Code[pc]
	if site := f.Site(in); site != nil {
		return live[site.Next]
	}
	if !in.Op.EndsBlock() {
		return live[pc+1]
	}
	for _, edge := range f.Outgoing(in) {
		along := live[edge.Target]
		for i := len(edge.Moves) - 1; i >= 0; i-- {
			along.remove(bytecode.Operand{Index: edge.Moves[i].To, Class: edge.Moves[i].From.Class})
			along.add(edge.Moves[i].From)
		}
		set.join(along)
	}
	return set
}
