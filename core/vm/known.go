package vm

import "github.com/ireerun/ireerun/internal/bytecode"

// Known is what can be told of a value without running the code. At most one of its four facts holds.
type Known struct {
	// Constant says that the value is always the number Bits, or always a null ref.
	Constant bool
	Bits     uint64
	// Rodata is the module's constant that the value always is, or nil.
	Rodata *Buffer
	// Argument is the index of the examined function's own argument that the value is, or -1.
	Argument int
	// Call is the index of the earlier [ImportCall] whose first result the value is, or -1.
	Call int
}

// ImportCall is a place where code calls an import. Args are laid out as for a [Native].
type ImportCall struct {
	Import string
	Args   []Known
}

// ImportCalls lists the calls of imports in fn and, at the place of each call, in the functions that it calls.
// They are in the order of the code, whichever branch they lie on. If fn is nil it lists those of every function, once
// each, and knows no arguments. It does its best in a bounded time: in very large or recursive code it knows less, or
// leaves calls out.
func (m *Module) ImportCalls(fn *Function) []ImportCall {
	if m.unset() || fn != nil && !m.has(fn) {
		return nil
	}
	var found []bytecode.ImportCall
	if fn == nil {
		found = m.code.ImportCalls()
	} else {
		found, _ = fn.code.Expand()
	}
	var calls []ImportCall
	for _, call := range found {
		calls = append(calls, ImportCall{call.Import, m.known(call.Args)})
	}
	return calls
}

// Returns tells what is known of each of fn's results. Call indexes ImportCalls(fn).
func (m *Module) Returns(fn *Function) []Known {
	if !m.has(fn) {
		return nil
	}
	_, results := fn.code.Expand()
	return m.known(results)
}

// known puts facts in their public form.
func (m *Module) known(facts []bytecode.Fact) []Known {
	all := make([]Known, len(facts))
	for i, fact := range facts {
		all[i] = Known{Argument: -1, Call: -1}
		switch fact.Source {
		case bytecode.FromConstant:
			all[i].Constant = true
			all[i].Bits = fact.Value
		case bytecode.FromRodata:
			all[i].Rodata = m.rodata[fact.Value]
		case bytecode.FromArgument:
			all[i].Argument = int(fact.Value)
		case bytecode.FromCall:
			all[i].Call = int(fact.Value)
		}
	}
	return all
}
