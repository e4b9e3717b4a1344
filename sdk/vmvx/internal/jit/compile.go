// Package jit compiles the loops of VMVX kernels to x86-64 machine code.
//
// The code works on the interpreter's own frame, and keeps slots in machine registers only within a block. So it can
// stop before any instruction, store those and leave the instruction to the interpreter. It does that for calls and refs,
// for rare operations, for any check that fails, and now and then so that a loop can be cancelled.
// Errors therefore come from the interpreter alone. The code calls nothing and uses no stack.
package jit

import (
	"slices"

	"github.com/ireerun/ireerun/internal/bytecode"
)

// What call puts in registers for the code. RAX, RCX, RDX and XMM0 to XMM2 are scratch.
const (
	slotsRegister = rdi
	viewsRegister = rsi
	stepsRegister = r15 // Counts down by the length of a loop each time round.
)

const (
	// Go cannot preempt the code, so a run has to be short: it performs about this many instructions at most.
	runLength = 1 << 18 //nolint:unused // The assembly reads it.
	// Entering costs as much as interpreting a few instructions, and more than the constants that start a function.
	shortestRun = 3
	// Larger functions and modules are interpreted.
	mostInstructions = 1 << 20
	mostMoves        = 256
	mostAccesses     = 256
)

// compiler translates one function.
type compiler struct {
	*assembler
	f                *bytecode.Function
	live             liveness
	pc               int
	integers, floats cache

	starts    []int           // For each instruction, where its code starts if the caches are empty there; else 0.
	branches  map[jump]uint32 // The jumps to blocks.
	postponed []func()
	accesses  []bytecode.Access
}

// translation is a function's place in the code.
type translation struct {
	f        *bytecode.Function
	entries  []int // As Native.Entries, but offsets.
	accesses []bytecode.Access
}

// translate compiles each function that has a loop. The others would gain little.
func translate(m *bytecode.Module) (code []byte, functions []translation) {
	a := &assembler{}
	a.constantPool()
	budget := mostInstructions
	for _, f := range m.Functions {
		if !hasLoop(f) || len(f.Code)+len(f.Edges) > budget {
			continue
		}
		budget -= len(f.Code) + len(f.Edges)
		live, ok := findLiveness(f)
		if !ok {
			continue
		}
		c := compiler{
			assembler: a,
			f:         f,
			live:      live,
			integers:  newCache(false, rbx, r8, r9, r10, r11, r12, r13),
			floats:    newCache(true, xmm3, 4, 5, 6, 7, 8, 9, 10),
			starts:    make([]int, len(f.Code)),
			branches:  map[jump]uint32{},
		}
		entries := c.function()
		functions = append(functions, translation{f, entries, c.accesses})
	}
	return a.code, functions
}

func hasLoop(f *bytecode.Function) bool {
	for pc := range f.Code {
		if slices.ContainsFunc(f.Outgoing(&f.Code[pc]), func(e bytecode.Edge) bool { return int(e.Target) <= pc }) {
			return true
		}
	}
	return false
}

// function compiles runs of instructions, each ending at a branch or at something for the interpreter.
func (c *compiler) function() (entries []int) {
	entries = make([]int, len(c.f.Code))
	first := 0
	for c.pc = range c.f.Code {
		if c.pc == first {
			c.eachEntry((*cached).forget)
			c.starts[first] = len(c.code)
			c.vectorize()
		}
		in := &c.f.Code[c.pc]
		compiled := c.integer(in) || c.float(in) || c.access(in) || c.branch(in)
		if compiled && !in.Op.EndsBlock() {
			continue
		}
		if !compiled {
			c.leave()
		}
		// A run that ends in a compiled branch goes on in machine code. Any other must be long enough by itself.
		inPrologue := len(c.f.Blocks) > 1 && c.pc < int(c.f.Blocks[1])
		worthEntering := compiled || (!inPrologue && c.pc-first >= shortestRun)
		if worthEntering {
			entries[first] = c.starts[first]
		}
		first = c.pc + 1
	}
	c.finish()
	return entries
}

func (c *compiler) finish() {
	for i := 0; i < len(c.postponed); i++ { // One may add another.
		c.postponed[i]()
	}
	for j, target := range c.branches {
		c.aim(j, c.starts[target])
	}
}

// leave returns to the interpreter, which performs the current instruction.
func (c *compiler) leave() {
	const ret = 0xC3
	c.eachEntry(func(e *cached) { c.clean(e, &c.live[c.pc]) })
	c.constant(rax, uint64(c.pc))
	c.bytes(ret)
}

// leaveIf does so on a condition. The instruction must not have assigned anything yet.
func (c *compiler) leaveIf(when condition) {
	j := c.jump(when)
	c.later(func() {
		c.land(j)
		c.leave()
	})
}

func (c *compiler) branch(in *bytecode.Instruction) bool {
	edges := c.f.Outgoing(in)
	plainBranch := in.Op == bytecode.Branch || in.Op == bytecode.CondBranch
	if !plainBranch || slices.ContainsFunc(edges, needsInterpreter) {
		return false
	}
	onward := c.live.after(c.f, c.pc)
	c.eachEntry(func(e *cached) { c.clean(e, &onward) })
	if in.Op == bytecode.Branch {
		c.edge(edges[0], true)
		return true
	}
	condition := c.read(in.Arg[0], false)
	c.op(test, false, condition, direct(condition))
	otherwise := c.jump(equal)
	c.later(func() {
		c.land(otherwise)
		c.edge(edges[1], false)
	})
	c.edge(edges[0], true)
	return true
}

func needsInterpreter(edge bytecode.Edge) bool { return edge.MovesRefs || len(edge.Moves) > mostMoves }

// edge takes an edge. If inLine, the next instruction's code follows.
func (c *compiler) edge(edge bytecode.Edge, inLine bool) {
	if span := c.pc - int(edge.Target); span >= 0 {
		c.immediate(subtractField, direct(stepsRegister), uint32(span+1))
		c.leaveIf(negative)
	}
	// The branch has stored every live value, so nothing will read one that is still dirty.
	c.eachEntry(func(e *cached) {
		if e.dirty {
			e.forget()
		}
	})
	for _, move := range edge.Moves {
		wide := move.From.Class == bytecode.Wide
		moved := cached{register: c.read(move.From.Index, wide), holds: operand(move.To, wide)}
		c.storeEntry(&moved)
		c.eachEntry(func(e *cached) {
			if e.overlaps(moved.holds) {
				e.forget()
			}
		})
	}
	if !inLine || int(edge.Target) != c.pc+1 {
		c.branches[c.jump(always)] = edge.Target
	}
}
