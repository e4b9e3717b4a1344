package vm

import (
	"unsafe"

	bc "github.com/ireerun/ireerun/internal/bytecode"
)

// word is an instruction in the form that compute runs. Its fields hold:
//
//	arithmetic  the byte offsets of the result in dst, and of the operands in a, b and c
//	a constant  the byte offset of the result in dst, the low half in a and the high half in b
//	Branch      the signed distance to the target in a, in bytes, and the fuel that the jump costs in c
//	CondBranch  the same; it jumps if the register at dst is nonzero and b is 1, or zero and b is 0
type word struct {
	// handler is the assembly that performs op, where there is any.
	handler      uintptr
	op           bc.Op
	dst, a, b, c uint32
	// pc is the instruction that the word comes from.
	pc uint32
}

const wordSize = int(unsafe.Sizeof(word{}))

// These borrow the numbers of other operations, because Go gives computeInGo's switch a jump table only if its cases
// lie close together.
const (
	copyNarrow = bc.TruncI64I32
	copyWide   = bc.Block  // No decoded instruction has this.
	stop       = bc.Return // Compute does not perform this.
)

func offset(slot uint16) uint32 { return 4 * uint32(slot) }

// wordFor translates an instruction other than a branch. If compute does not know it, it will stop there.
func wordFor(in *bc.Instruction) word {
	w := word{op: in.Op, dst: offset(in.Dst), a: offset(in.Arg[0]), b: offset(in.Arg[1]), c: offset(in.Arg[2])}
	switch in.Op {
	case bc.BitcastI32F32, bc.BitcastF32I32:
		w.op = copyNarrow
	case bc.BitcastI64F64, bc.BitcastF64I64:
		w.op = copyWide
	case bc.SelectF32:
		w.op = bc.SelectI32
	case bc.SelectF64:
		w.op = bc.SelectI64
	case bc.ConstI32, bc.ConstI32Zero, bc.ConstF32, bc.ConstF32Zero:
		w.op = bc.ConstI32
		w.a = in.X
	case bc.ConstI64, bc.ConstI64Zero, bc.ConstF64, bc.ConstF64Zero:
		w.op = bc.ConstI64
		w.a = in.X
		w.b = in.Y
	}
	return w
}

// computeOne performs in and reports true, if compute can. It must not be a branch.
func (s slots) computeOne(in *bc.Instruction) bool {
	words := [2]word{wordFor(in), {op: stop}}
	end, _ := computeInGo(&words[0], 0, bank(s))
	return end != &words[0]
}

// program is a function as words. The moves on its edges are words too, and its loops test at the bottom.
type program struct {
	words []word
	// starts has the index of each instruction's first word.
	starts []uint32
}

// lowering writes a program.
type lowering struct {
	program
	code *bc.Function
	pc   uint32
	// jumps are the branch words whose a still holds the target's pc, and not yet the distance to it.
	jumps []int
}

func lower(code *bc.Function) *program {
	l := lowering{code: code}
	l.words = make([]word, 0, len(code.Code))
	l.starts = make([]uint32, len(code.Code))
	for pc := range uint32(len(code.Code)) {
		l.starts[pc] = uint32(len(l.words))
		l.instruction(pc, pc+1)
	}
	for _, at := range l.jumps {
		jump := &l.words[at]
		distance := int(l.starts[jump.a]) - at
		jump.a = uint32(distance * wordSize)
		jump.c = uint32(max(1-distance, 0))
	}
	return &l.program
}

func (l *lowering) add(w word) {
	w.pc = l.pc
	w.handler = handler(w)
	l.words = append(l.words, w)
}

// instruction adds the one at pc, at a place where the words of the instruction follower come next.
func (l *lowering) instruction(pc, follower uint32) {
	l.pc = pc
	in := &l.code.Code[pc]
	switch edges := l.code.Outgoing(in); {
	case len(edges) == 0:
		l.add(wordFor(in))
	case in.Op == bc.Branch && !edges[0].MovesRefs:
		l.moves(edges[0])
		if target := edges[0].Target; target < pc && l.isLoopTest(target) {
			l.instruction(target, follower)
			l.instruction(target+1, follower)
		} else if target != follower {
			l.jump(word{op: bc.Branch}, target)
		}
	case in.Op == bc.CondBranch && !edges[0].MovesRefs && !edges[1].MovesRefs:
		l.choice(offset(in.Arg[0]), edges, follower)
	default:
		l.add(word{op: stop})
	}
}

// isLoopTest reports whether a block only compares integers and branches, with no moves, so that a copy is small.
func (l *lowering) isLoopTest(pc uint32) bool {
	op := l.code.Code[pc].Op
	comparesIntegers := op >= bc.CmpEQI32 && op <= bc.CmpNZI64
	if !comparesIntegers || l.code.Code[pc+1].Op != bc.CondBranch {
		return false
	}
	edges := l.code.Outgoing(&l.code.Code[pc+1])
	return len(edges[0].Moves)+len(edges[1].Moves) == 0
}

func (l *lowering) moves(edge bc.Edge) {
	for _, move := range edge.Moves {
		op := copyNarrow
		if move.From.Class == bc.Wide {
			op = copyWide
		}
		l.add(word{op: op, dst: offset(move.To), a: offset(move.From.Index)})
	}
}

func (l *lowering) jump(w word, target uint32) {
	w.a = target
	l.jumps = append(l.jumps, len(l.words))
	l.add(w)
}

// choice adds a conditional branch. It jumps for one edge, and falls through to the other if that leads to follower.
func (l *lowering) choice(tested uint32, edges []bc.Edge, follower uint32) {
	first, second := edges[0], edges[1]
	firstWhen := uint32(1) // The truth of the condition that takes first.
	if first.Target == follower {
		first, second = second, first
		firstWhen = 0
	}
	if len(first.Moves) == 0 {
		l.jump(word{op: bc.CondBranch, dst: tested, b: firstWhen}, first.Target)
	} else {
		skipped := 1 + len(first.Moves) + 1 // This word, the moves and the jump.
		l.add(word{op: bc.CondBranch, dst: tested, a: uint32(skipped * wordSize), b: firstWhen ^ 1})
		l.moves(first)
		l.jump(word{op: bc.Branch}, first.Target)
	}
	l.moves(second)
	if second.Target != follower {
		l.jump(word{op: bc.Branch}, second.Target)
	}
}

// runWords performs what compute can, from f.pc on, and leaves f.pc at the first instruction that it cannot.
func (t *Thread) runWords(f *frame, p *program) error {
	w := &p.words[p.starts[f.pc]]
	for {
		w, t.fuel = compute(w, t.fuel, bank(f.slots))
		f.pc = int(w.pc)
		if t.fuel >= 0 {
			return nil
		}
		if err := t.poll(); err != nil {
			return err
		}
	}
}
