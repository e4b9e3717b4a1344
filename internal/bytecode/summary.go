package bytecode

import "slices"

// Source is where a value always comes from.
type Source uint8

// The sources, each with what a [Fact]'s Value then is.
const (
	FromAnywhere Source = iota
	FromConstant        // The bits, or 0 for a null ref.
	FromRodata          // The index in the module's Rodata.
	FromArgument        // The index in the function's Parameters.
	FromCall            // The index in the function's Calls, or in a list of [ImportCall].
)

// Fact is what holds of a register on every path.
type Fact struct {
	Source Source
	class  Class
	result uint16 // Which of a call's results.
	Value  uint64
}

// summary has the facts about the arguments of each of a function's Calls, and about what it returns.
type summary struct {
	args    [][]Fact
	results []Fact
}

// facts has a fact for each slot, and then for each ref register.
type facts struct {
	f         *Function
	registers []Fact
}

func (s facts) place(o Operand) *Fact {
	if o.Class == Ref {
		return &s.registers[s.f.Slots+int(o.Index)]
	}
	return &s.registers[o.Index]
}

func (s facts) get(o Operand) Fact {
	if o.Class == Count {
		return Fact{Source: FromConstant, Value: uint64(o.Index)}
	}
	if fact := *s.place(o); fact.class == o.Class {
		return fact
	}
	return Fact{}
}

func (s facts) all(operands []Operand) []Fact {
	all := make([]Fact, len(operands))
	for i, o := range operands {
		all[i] = s.get(o)
	}
	return all
}

func (s facts) set(o Operand, fact Fact) {
	// The fact about a wide value is kept in the even slot of its pair, and a write to either half ends it.
	inWidePair := o.Class == Wide || (o.Class == Narrow && s.registers[o.Index&^1].class == Wide)
	if inWidePair {
		s.registers[o.Index^1] = Fact{}
	}
	if fact.Source != FromAnywhere {
		fact.class = o.Class
	}
	*s.place(o) = fact
}

func (s facts) move(m Move) {
	if m.From.Class == Wide { // This may be two narrow values.
		copy(s.registers[m.To:m.To+2], s.registers[m.From.Index:])
		return
	}
	s.set(Operand{Index: m.To, Class: m.From.Class}, s.get(m.From))
}

// meet keeps what into and other agree on, and reports whether into changed.
func meet(into *[]Fact, other []Fact) bool {
	if *into == nil {
		*into = append(make([]Fact, 0, len(other)), other...)
		return true
	}
	changed := false
	for i, fact := range *into {
		if fact != other[i] && fact != (Fact{}) {
			(*into)[i] = Fact{}
			changed = true
		}
	}
	return changed
}

// summarizer propagates facts from block to block until none changes.
type summarizer struct {
	summary
	f       *Function
	entries map[uint32][]Fact // By each block's first instruction.
	pending []uint32
	budget  *int
}

// summarize finds the facts about f, and subtracts its work from budget. If that runs out, it knows nothing.
func (f *Function) summarize(budget *int) *summary {
	s := summarizer{f: f, entries: map[uint32][]Fact{}, budget: budget}
	s.args = make([][]Fact, len(f.Calls))
	if *budget > 0 {
		state := facts{f, make([]Fact, f.Slots+f.Refs)}
		for i, parameter := range f.Parameters {
			state.set(parameter, Fact{Source: FromArgument, Value: uint64(i)})
		}
		s.flow(state, Edge{})
	}
	for i := 0; i < len(s.pending) && *budget > 0; i++ {
		s.block(s.pending[i])
	}
	for i, site := range f.Calls {
		if s.args[i] == nil || *budget <= 0 {
			s.args[i] = make([]Fact, len(site.Args))
		}
	}
	if s.results == nil || *budget <= 0 {
		s.results = make([]Fact, len(f.Signature.Results))
	}
	return &s.summary
}

func (s *summarizer) flow(state facts, edge Edge) {
	const registersPerUnit = 4
	*s.budget -= 1 + len(edge.Moves) + len(state.registers)/registersPerUnit
	if *s.budget <= 0 {
		return
	}
	state.registers = slices.Clone(state.registers)
	for _, move := range edge.Moves {
		state.move(move)
	}
	entry := s.entries[edge.Target]
	if changed := meet(&entry, state.registers); changed {
		s.entries[edge.Target] = entry
		s.pending = append(s.pending, edge.Target)
	}
}

func (s *summarizer) block(pc uint32) {
	f := s.f
	state := facts{f, slices.Clone(s.entries[pc])}
	for ; ; pc++ {
		*s.budget--
		in := &f.Code[pc]
		if site := f.Site(in); site != nil {
			*s.budget -= len(site.Args) + len(site.Results)
			meet(&s.args[in.X], state.all(site.Args))
			for i, result := range site.Results {
				state.set(result, Fact{Source: FromCall, Value: uint64(in.X), result: uint16(i)})
			}
			if in.Op.EndsBlock() {
				s.flow(state, Edge{Target: site.Next})
			}
		} else if result, ok := in.Result(); ok {
			state.set(result, state.evaluate(in))
		}
		if in.Op == Return {
			meet(&s.results, state.all(f.Lists[in.X]))
		}
		for _, edge := range f.Outgoing(in) {
			s.flow(state, edge)
		}
		if in.Op.EndsBlock() {
			return
		}
	}
}

// evaluate follows constants and copies. The compiler has already folded arithmetic on constants.
func (s facts) evaluate(in *Instruction) Fact {
	switch in.Op {
	case ConstI32, ConstI32Zero, ConstI64, ConstI64Zero, ConstF32, ConstF32Zero, ConstF64, ConstF64Zero, ConstRefZero:
		return Fact{Source: FromConstant, Value: in.Constant()}
	case ConstRefRodata:
		return Fact{Source: FromRodata, Value: uint64(in.X)}
	case AssignRef, CastAnyRef:
		return s.get(Operand{Index: in.Arg[0], Class: Ref})
	}
	return Fact{}
}
