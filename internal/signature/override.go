package signature

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Overrides is core.Interface.
type Overrides struct {
	Inputs, Outputs map[string]Override
	Dims            map[string]Bounds
}

// Override is core.Declaration.
type Override struct {
	Name     string
	Sign     string
	Dims     []string
	Min, Max *int64
}

// KeyError says which of the [Overrides] does not fit its function.
type KeyError struct {
	// Key is a dotted path, such as inputs.0.max.
	Key string
	Err error
}

func (e *KeyError) Error() string { return e.Key + ": " + e.Err.Error() }

// StatusCode gives the error its code.
func (e *KeyError) StatusCode() status.Code { return status.InvalidArgument }

func keyError(err error, path ...string) error { return &KeyError{strings.Join(path, "."), err} }

// Override replaces each fact that o gives. It fails with a [*KeyError], and s is then of no use.
func (s *Signature) Override(o Overrides) error {
	for _, key := range slices.Sorted(maps.Keys(o.Outputs)) {
		if output := o.Outputs[key]; output.Min != nil || output.Max != nil {
			return keyError(errors.New("only inputs have bounds"), "outputs", key)
		}
	}
	if err := overrideAll("inputs", s.Inputs, o.Inputs); err != nil {
		return err
	}
	if err := overrideAll("outputs", s.Outputs, o.Outputs); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(o.Dims)) {
		if err := s.boundDimension(name, o.Dims[name]); err != nil {
			return keyError(err, "dims", name)
		}
	}
	s.linkDimensions()
	return nil
}

func overrideAll(role string, params []Param, overrides map[string]Override) error {
	names := Names(params) // Keys mean the names from before any is changed.
	keys := make([]string, len(params))
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		i, err := PositionOf(key, names)
		if err == nil && keys[i] != "" {
			err = fmt.Errorf("this is the same as %s.%s; use one of them", role, keys[i])
		}
		if err != nil {
			return keyError(err, role, key)
		}
		keys[i] = key
		o := overrides[key]
		value := storedValue{Name: o.Name, Sign: o.Sign, Bounds: Bounds{o.Min, o.Max}}
		for _, name := range o.Dims {
			value.Dims = append(value.Dims, Dimension{Name: name})
		}
		if field, err := params[i].override(value); err != nil {
			return keyError(err, role, key, field)
		}
	}
	for i, key := range keys {
		if err := checkUnique(params, i); err != nil && overrides[key].Name != "" {
			return keyError(err, role, key, "name")
		}
	}
	return nil
}

// PositionOf reads a key as a name, or else as a position.
func PositionOf(key string, names []string) (int, error) {
	if i := slices.Index(names, key); i >= 0 {
		return i, nil
	}
	i, err := strconv.Atoi(key)
	if err != nil {
		return 0, fmt.Errorf("the function has none of that name; %s", spell.Hint(key, names))
	}
	if i < 0 || i >= len(names) {
		return 0, fmt.Errorf("the function has %d, which are counted from 0", len(names))
	}
	return i, nil
}

func checkUnique(params []Param, i int) error {
	for other := range params {
		if other != i && params[other].Name == params[i].Name {
			return fmt.Errorf("%q is also the name of number %d", params[i].Name, other)
		}
	}
	return nil
}

// override replaces each fact that v gives. If one does not fit, it returns which.
func (p *Param) override(v storedValue) (field string, err error) {
	p.Name = cmp.Or(v.Name, p.Name)
	if text, ok := strings.CutPrefix(v.Type, "tensor<"); ok && p.Kind == Ref {
		p.Kind = Tensor
		p.Type, p.Shape, p.Ranked = parseTensor(text)
	}
	if err := p.setSign(v.Sign); err != nil {
		return "sign", err
	}
	if err := p.setDims(v.Dims); err != nil {
		return "dims", err
	}
	if !v.isSet() {
		return "", nil
	}
	field = "min"
	if v.Min == nil {
		field = "max"
	}
	if !p.mayHoldIntegers() {
		return field, fmt.Errorf("only integers have bounds, and this is %s", p.TypeName())
	}
	return field, p.Bounds.override(v.Bounds)
}

func (p *Param) mayHoldIntegers() bool {
	if p.Type == 0 {
		return p.Kind == Tensor || p.Kind == Ref
	}
	return hostvalue.IsWhole(p.Type) && p.Type != element.Bool
}

func (p *Param) setSign(sign string) error {
	kind := ParseSign(sign)
	switch {
	case sign == "":
		return nil
	case kind == 0:
		return fmt.Errorf("%q is neither signed nor unsigned", sign)
	case !p.mayHoldIntegers():
		return fmt.Errorf("only integers have a sign, and this is %s", p.TypeName())
	case kind == element.Unsigned && p.Kind == Scalar:
		return errors.New("only a tensor can be unsigned; give a scalar a min of 0")
	}
	p.Sign = kind
	p.Type = p.WithSign(p.Type)
	return nil
}

// WithSign returns an integer type with the sign that p is declared to have. A signed one is spelled without it.
func (p *Param) WithSign(t element.Type) element.Type {
	switch kind := element.KindOf(t); {
	case p.Sign == element.Unsigned && (kind == element.Signless || kind == element.Signed):
		return element.Make(element.Unsigned, t.Bits())
	case p.Sign == element.Signed && (kind == element.Signed || kind == element.Unsigned):
		return element.Make(element.Signless, t.Bits())
	}
	return t
}

func (p *Param) setDims(dims []Dimension) error {
	switch {
	case len(dims) == 0:
		return nil
	case p.Kind != Tensor && p.Kind != Ref:
		return fmt.Errorf("only a tensor has dimensions, and this is %s", p.TypeName())
	case p.Ranked && len(dims) != len(p.Shape):
		return fmt.Errorf("%d dimensions are given, but %s has %d", len(dims), p.TypeName(), len(p.Shape))
	case len(p.Dims) != len(dims):
		p.Dims = make([]Dimension, len(dims))
	}
	for axis, dim := range dims {
		if dim.Name == "?" {
			p.Dims[axis].Name = ""
		} else if dim.Name != "" {
			p.Dims[axis].Name = dim.Name
		}
		if err := p.boundAxis(axis, dim.Bounds); err != nil {
			return err
		}
	}
	return nil
}

func (p *Param) boundAxis(axis int, bounds Bounds) error {
	dim := &p.Dims[axis]
	if err := dim.override(bounds); err != nil {
		return err
	}
	if dim.Max != nil && *dim.Max < 0 {
		return fmt.Errorf("no dimension can be at most %d", *dim.Max)
	}
	if p.Ranked && p.Shape[axis] != element.Dynamic && !dim.hold(int64(p.Shape[axis])) {
		return fmt.Errorf("dimension %d of %s is fixed at %d, so it cannot be %v", axis, p.Name, p.Shape[axis], dim.Bounds)
	}
	return nil
}

// boundDimension bounds every dimension of the inputs that has a name.
func (s *Signature) boundDimension(name string, bounds Bounds) error {
	var names []string
	for i := range s.Inputs {
		p := &s.Inputs[i]
		for axis, dim := range p.Dims {
			if dim.Name != "" && !slices.Contains(names, dim.Name) {
				names = append(names, dim.Name)
			}
			if dim.Name != name {
				continue
			}
			if err := p.boundAxis(axis, bounds); err != nil {
				return err
			}
		}
	}
	if !slices.Contains(names, name) {
		return fmt.Errorf("no input has a dimension of that name; %s", spell.Hint(name, names))
	}
	return nil
}
