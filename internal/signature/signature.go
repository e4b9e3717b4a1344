// Package signature works out what a function takes and returns, from its reflection data and from its own checks.
package signature

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/element"
)

// Kind is core.Kind.
type Kind string

// The kinds of value.
const (
	Tensor Kind = "tensor"
	Scalar Kind = "scalar"
	Buffer Kind = "buffer"
	Bytes  Kind = "bytes"
	List   Kind = "list"
	Fence  Kind = "fence"
	Ref    Kind = "ref"
)

// Param is core.Param.
type Param struct {
	Name   string
	Kind   Kind
	Type   element.Type
	Shape  []int
	Ranked bool
}

// Signature describes a function. Inputs leaves out the two fences of an Async one.
type Signature struct {
	Name            string
	Async           bool
	Inputs, Outputs []Param
}

// Of describes an export of module.
func Of(module *vm.Module, fn *vm.Function) Signature {
	inputs, outputs, _ := strings.Cut(strings.TrimPrefix(fn.Signature(), "0"), "_")
	// The PyTorch and ONNX importers mark their asynchronous twin of a function only by its name.
	fenced := fn.Attribute("iree.abi.model") == "coarse-fences" || strings.HasSuffix(fn.Name(), "$async")
	s := Signature{Name: fn.Name(), Async: fenced && strings.HasSuffix(inputs, "rr")}
	if s.Async {
		inputs = strings.TrimSuffix(inputs, "rr")
	}
	s.Inputs, s.Outputs = fromCodes(inputs, "input"), fromCodes(outputs, "output")
	s.readDeclaration(fn.Attribute("iree.abi.declaration"))
	// What the code checks and builds is the truth: importers write no declaration, and passes may narrow types.
	s.readCode(module, fn)
	return s
}

// ScalarType returns the type of a code in a VM signature, or 0 for a ref.
func ScalarType(code byte) element.Type {
	switch code {
	case 'i':
		return element.I32
	case 'I':
		return element.I64
	case 'f':
		return element.F32
	case 'F':
		return element.F64
	}
	return 0
}

func fromCodes(codes, prefix string) []Param {
	var params []Param
	for i, code := range []byte(strings.ReplaceAll(codes, "v", "")) {
		p := Param{Name: fmt.Sprint(prefix, i), Kind: Ref, Type: ScalarType(code)}
		if p.Type != 0 {
			p.Kind = Scalar
		}
		params = append(params, p)
	}
	return params
}

func (s *Signature) readCode(module *vm.Module, fn *vm.Function) {
	calls := module.ImportCalls(fn)
	checked := map[int]Param{}
	for _, call := range calls {
		if !strings.HasSuffix(call.Import, ".buffer_view.assert") || len(call.Args) < 5 {
			continue
		}
		i := call.Args[0].Argument
		if i < 0 || i >= len(s.Inputs) {
			continue
		}
		p := tensorOf(s.Inputs[i].Name, call.Args[2], call.Args[5:])
		if earlier, twice := checked[i]; twice && (earlier.Type != p.Type || !slices.Equal(earlier.Shape, p.Shape)) {
			p = Param{Name: p.Name, Kind: Tensor} // The checks are on different branches.
		}
		checked[i], s.Inputs[i] = p, p
	}
	for i, result := range module.Returns(fn) {
		if i >= len(s.Outputs) || s.Outputs[i].Kind == Scalar {
			continue
		}
		p := &s.Outputs[i]
		if result.Argument >= 0 && result.Argument < len(s.Inputs) && !p.Ranked && s.Inputs[result.Argument].Kind != Ref {
			name := p.Name
			*p = s.Inputs[result.Argument]
			p.Name = name
		} else if result.Call >= 0 {
			if call := calls[result.Call]; strings.HasSuffix(call.Import, ".buffer_view.create") && len(call.Args) >= 6 {
				*p = tensorOf(p.Name, call.Args[3], call.Args[6:])
			}
		}
	}
}

func tensorOf(name string, elementType vm.Known, dims []vm.Known) Param {
	p := Param{Name: name, Kind: Tensor, Ranked: true, Shape: make([]int, len(dims))}
	if elementType.Constant {
		p.Type = element.Type(elementType.Bits)
	}
	for i, dim := range dims {
		if p.Shape[i] = element.Dynamic; dim.Constant {
			p.Shape[i] = max(int(dim.Bits), element.Dynamic)
		}
	}
	return p
}

// Accepts reports whether a tensor may be passed for p, as far as is known.
func (p Param) Accepts(t element.Type, shape []int) bool {
	return element.Fits(t, p.Type) &&
		(!p.Ranked || slices.EqualFunc(shape, p.Shape, func(got, want int) bool { return got == want || want == element.Dynamic }))
}

// TypeName spells what p takes: 1x?xf32, i32, list.
func (p Param) TypeName() string {
	switch {
	case p.Kind == Scalar:
		return p.Type.String()
	case p.Ranked && len(p.Shape) == 0:
		return "0-d " + p.Type.String()
	case p.Ranked:
		return element.Describe(p.Type, p.Shape)
	}
	return string(p.Kind)
}

func (p Param) String() string { return p.Name + ": " + p.TypeName() }

func (s *Signature) String() string {
	join := func(params []Param) string {
		texts := make([]string, len(params))
		for i, p := range params {
			texts[i] = p.String()
		}
		return strings.Join(texts, ", ")
	}
	return fmt.Sprintf("%s(%s) -> (%s)", s.Name, join(s.Inputs), join(s.Outputs))
}
