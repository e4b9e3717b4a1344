package core

import (
	"maps"
	"slices"

	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/spell"
)

// Named gives a function all of its inputs by name. It must be the only argument of the call.
type Named map[string]any

// positional returns the arguments of a call in the function's order.
func positional(s *signature.Signature, args []any) ([]any, error) {
	if len(args) != 1 {
		return args, nil
	}
	named, ok := args[0].(Named)
	if !ok {
		return args, nil
	}
	ordered := make([]any, len(s.Inputs))
	for i := range s.Inputs {
		ordered[i], ok = named[s.Inputs[i].Name]
		if !ok {
			break
		}
	}
	if ok && len(named) == len(ordered) {
		return ordered, nil
	}
	names := signature.Names(s.Inputs)
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if !slices.Contains(names, name) {
			return nil, invalid("%s has no input %q; %s", s.Name, name, spell.Hint(name, names))
		}
	}
	for _, name := range names {
		if _, given := named[name]; !given {
			return nil, invalid("the input %q is missing; the function is %v", name, s)
		}
	}
	return nil, invalid("two inputs of %v have the same name, so pass them in order", s)
}
