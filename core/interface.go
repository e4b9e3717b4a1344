package core

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Interface declares what a function's types do not say. Each field that is set overrides what the module stores.
type Interface struct {
	// The key of an input or output is its name in the module, or its position: "input0" or "0".
	Inputs, Outputs map[string]Declaration
	// Dims bounds the sizes of the inputs' dimensions, by the names that they have after Inputs is applied.
	Dims map[string]Bounds
}

// Declaration describes an input or an output.
type Declaration struct {
	Name string
	// Sign is "signed" or "unsigned", for integers.
	Sign string
	// Dims has a name for each dimension. An empty one keeps the module's, and "?" removes it.
	// In a call, the inputs' dimensions that share a name must have the same size.
	Dims []string
	// Min and Max bound the elements of an input of integers.
	Min, Max *int64
}

// Bounds are the least and the greatest size of a dimension, such as new(int64(512)).
type Bounds struct{ Min, Max *int64 }

// WithInterface declares names, signs and bounds for a function, and for its twin NAME$async if it has one.
// An empty name stands for main, or else the module's only function. A declaration that does not fit fails the load.
func WithInterface(function string, declared Interface) LoadOption {
	o := signature.Overrides{
		Inputs:  overridesOf(declared.Inputs),
		Outputs: overridesOf(declared.Outputs),
		Dims:    map[string]signature.Bounds{},
	}
	for name, bounds := range declared.Dims {
		o.Dims[name] = signature.Bounds(bounds)
	}
	return func(l *loader) {
		if len(o.Inputs)+len(o.Outputs)+len(o.Dims) > 0 {
			l.overrides = append(l.overrides, functionOverrides{function, o})
		}
	}
}

func overridesOf(declarations map[string]Declaration) map[string]signature.Override {
	overrides := map[string]signature.Override{}
	for key, declaration := range declarations {
		overrides[key] = signature.Override(declaration)
	}
	return overrides
}

type functionOverrides struct {
	function string
	signature.Overrides
}

// interfaces are the signatures of the functions that store or are given an interface. Others are worked out when first used.
type interfaces map[*vm.Function]*signature.Signature

func readInterfaces(ctx context.Context, code *vm.Module, overrides []functionOverrides) (interfaces, error) {
	all := interfaces{}
	for _, export := range code.Exports() {
		if _, stored := export.Attributes()[signature.InterfaceKey]; !stored {
			continue
		}
		if err := status.FromContext(ctx); err != nil {
			return nil, err
		}
		s, err := signature.WithInterface(export)
		if err != nil {
			return nil, err
		}
		all[export] = &s
	}
	for _, o := range overrides {
		twins, err := twinsNamed(code, o.function)
		if err != nil {
			return nil, err
		}
		for _, export := range twins {
			if all[export] == nil {
				all[export] = new(signature.Of(export))
			}
			if err := all[export].Override(o.Overrides); err != nil {
				return nil, fmt.Errorf("the interface declared for %s does not fit it: %w", export.Name(), err)
			}
		}
	}
	return all, nil
}

// twinsNamed returns a function in its synchronous and its asynchronous form, as far as the module has them.
func twinsNamed(code *vm.Module, name string) ([]*vm.Function, error) {
	const asyncSuffix = "$async"
	twins := map[string][]*vm.Function{}
	for _, export := range code.Exports() {
		plain := strings.TrimSuffix(export.Name(), asyncSuffix)
		twins[plain] = append(twins[plain], export)
	}
	ordinary := slices.DeleteFunc(slices.Sorted(maps.Keys(twins)), func(name string) bool {
		return strings.HasPrefix(name, "__") || strings.Contains(name, "$")
	})
	if name == "" && len(ordinary) == 1 {
		name = ordinary[0]
	} else if name == "" {
		name = "main"
	}
	if found, ok := twins[strings.TrimSuffix(name, asyncSuffix)]; ok {
		return found, nil
	}
	return nil, status.Errorf(status.NotFound, "an interface is declared for the function %q, which the module lacks; %s",
		name, spell.Hint(name, ordinary))
}
