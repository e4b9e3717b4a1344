package bytecode

// ImportCall is a place where code calls an import. Before each variadic group, Args has its number of tuples.
//
// In Args, and in the results of [Function.Expand], a fact that is FromCall has the index of an earlier ImportCall, and
// means its first result.
type ImportCall struct {
	Import string
	Args   []Fact
}

// Expand lists the calls of imports in f and, at the place of each call, in the functions that it calls. It also tells
// what is known of f's results. The calls are in the order of the code, whichever branch they lie on.
// Its time is bounded: in very large or recursive code it knows less, or leaves calls out.
func (f *Function) Expand() (calls []ImportCall, results []Fact) {
	args := make([]Fact, len(f.Parameters))
	for i := range args {
		args[i] = Fact{Source: FromArgument, Value: uint64(i)}
	}
	e := newExpansion()
	e.entersCallees = true
	results = e.expand(f, args)
	return e.calls, results
}

// ImportCalls lists the calls of imports in every function, once each, and knows nothing of the functions' arguments.
// Its time is bounded like that of [Function.Expand].
func (m *Module) ImportCalls() []ImportCall {
	e := newExpansion()
	for _, f := range m.Functions {
		e.expand(f, nil)
	}
	return e.calls
}

// expansion turns the summaries of functions into calls as seen from one of them.
type expansion struct {
	entersCallees bool
	summaries     map[*Function]*summary
	active        map[*Function]bool // The functions that are being expanded.
	budget        int
	calls         []ImportCall
}

func newExpansion() *expansion {
	const mostOperands = 1 << 21
	return &expansion{summaries: map[*Function]*summary{}, active: map[*Function]bool{}, budget: mostOperands}
}

// expand adds the calls of a function, and returns its results.
func (e *expansion) expand(f *Function, args []Fact) []Fact {
	known := e.summaries[f]
	if known == nil {
		known = f.summarize(&e.budget)
		e.summaries[f] = known
	}
	e.active[f] = true
	defer delete(e.active, f)
	results := map[int][]Fact{} // By call site.
	for i, site := range f.Calls {
		e.budget -= 1 + len(site.Args) + len(site.Results)
		if e.budget < 0 {
			break
		}
		passed := substitute(known.args[i], args, results)
		if site.Import {
			results[i] = []Fact{{Source: FromCall, Value: uint64(len(e.calls))}}
			e.calls = append(e.calls, ImportCall{f.Module.Imports[site.Callee].Name, passed})
		} else if callee := f.Module.Functions[site.Callee]; e.mayEnter(callee) {
			results[i] = e.expand(callee, passed)
		}
	}
	return substitute(known.results, args, results)
}

func (e *expansion) mayEnter(callee *Function) bool {
	const deepest = 64
	return e.entersCallees && !e.active[callee] && len(e.active) < deepest
}

// substitute replaces what facts say of a function's arguments and of its calls' results by what is known of those.
func substitute(facts, args []Fact, results map[int][]Fact) []Fact {
	all := make([]Fact, len(facts))
	for i, fact := range facts {
		switch fact.Source {
		case FromConstant, FromRodata:
			all[i] = fact
		case FromArgument:
			if args != nil {
				all[i] = args[fact.Value]
			}
		case FromCall:
			if known := results[int(fact.Value)]; int(fact.result) < len(known) {
				all[i] = known[fact.result]
			}
		}
	}
	return all
}
