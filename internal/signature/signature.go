// Package signature works out what a function takes and returns, from its reflection data and from its own checks.
package signature

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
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

// Param is core.Param, and how a tensor is stored.
type Param struct {
	Name   string
	Kind   Kind
	Type   element.Type
	Shape  []int
	Ranked bool
	// Packed is set if the declaration gives the tensor #iree_encoding.packed_storage.
	Packed bool
	// Bytes is the least length that the code demands of an input tensor's buffer, or 0 if that is not known.
	Bytes int

	// The rest comes from the model's interface. Sign is Signed, Unsigned or 0, and Dims is empty or has every axis.
	Sign element.Kind
	Dims []Dimension
	// Bounds are those of the elements.
	Bounds
}

// Signature describes a function. Inputs leaves out the two fences of an Async one.
type Signature struct {
	Name            string
	Async           bool
	Inputs, Outputs []Param

	links []link
}

// Of describes a *vm.Function, without its interface.
func Of(function bytecode.Holder[*bytecode.Export]) Signature {
	export := bytecode.Decoded(function)
	code := export.Function
	inputs := code.Signature.Args
	// The PyTorch and ONNX importers mark their asynchronous twin of a function only by its name.
	fenced := code.Attributes["iree.abi.model"] == "coarse-fences" || strings.HasSuffix(export.Name, "$async")
	s := Signature{Name: export.Name, Async: fenced && strings.HasSuffix(inputs, "rr")}
	if s.Async {
		inputs = strings.TrimSuffix(inputs, "rr")
	}
	s.Inputs = fromCodes(inputs, "input")
	s.Outputs = fromCodes(code.Signature.Results, "output")
	s.readDeclaration(code.Attributes["iree.abi.declaration"])
	// The code overrules the declaration, since importers write none and passes may narrow types.
	calls, results := code.Expand()
	s.readInputChecks(calls)
	s.readLengthChecks(calls)
	s.readResults(results, calls)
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
	for i, code := range []byte(codes) {
		p := Param{Name: fmt.Sprint(prefix, i), Kind: Ref, Type: ScalarType(code)}
		if p.Type != 0 {
			p.Kind = Scalar
		}
		params = append(params, p)
	}
	return params
}

// The positions of arguments of buffer_view.assert, buffer_view.create and buffer.assert. Dimensions follow their count.
const (
	assertView        = 0
	assertElementType = 2
	assertDimensions  = 5

	createElementType = 3
	createDimensions  = 6

	assertBuffer = 0
	assertLength = 3
)

// readInputChecks describes each input that the code asserts to be a certain tensor.
func (s *Signature) readInputChecks(calls []bytecode.ImportCall) {
	checked := map[int]Param{}
	for _, call := range calls {
		if !strings.HasSuffix(call.Import, ".buffer_view.assert") || len(call.Args) < assertDimensions {
			continue
		}
		i, ok := s.inputIndex(call.Args[assertView])
		if !ok {
			continue
		}
		p := tensorOf(s.Inputs[i].Name, call.Args[assertElementType], call.Args[assertDimensions:])
		if earlier, twice := checked[i]; twice && !sameTensor(earlier, p) {
			p = Param{Name: p.Name, Kind: Tensor} // The checks are on different branches.
		}
		p.Packed = s.Inputs[i].Packed
		checked[i] = p
		s.Inputs[i] = p
	}
}

// readLengthChecks finds how many bytes the code demands of each input tensor.
func (s *Signature) readLengthChecks(calls []bytecode.ImportCall) {
	checked := map[int]bool{}
	for _, call := range calls {
		if call.Import != "hal.buffer.assert" || len(call.Args) <= assertLength {
			continue
		}
		i, ok := s.inputOfBuffer(call.Args[assertBuffer], calls)
		if !ok {
			continue
		}
		length := 0
		if fact := call.Args[assertLength]; fact.Source == bytecode.FromConstant {
			length = int(fact.Value)
		}
		if checked[i] && length != s.Inputs[i].Bytes {
			length = 0 // The checks are on different branches.
		}
		checked[i] = true
		s.Inputs[i].Bytes = length
	}
}

// inputOfBuffer returns which of Inputs a buffer is taken from, if it is always the same one.
func (s *Signature) inputOfBuffer(buffer bytecode.Fact, calls []bytecode.ImportCall) (index int, ok bool) {
	if buffer.Source != bytecode.FromCall {
		return 0, false
	}
	call := calls[buffer.Value]
	if call.Import != "hal.buffer_view.buffer" || len(call.Args) != 1 {
		return 0, false
	}
	return s.inputIndex(call.Args[0])
}

// readResults describes each output that is an input passed through, or a tensor that the code creates.
func (s *Signature) readResults(results []bytecode.Fact, calls []bytecode.ImportCall) {
	for i, result := range results {
		p := &s.Outputs[i]
		if p.Kind == Scalar {
			continue
		}
		if index, isInput := s.inputIndex(result); isInput {
			if input := s.Inputs[index]; !p.Ranked && input.Kind != Ref {
				input.Name = p.Name
				*p = input
			}
		} else if result.Source == bytecode.FromCall {
			call := calls[result.Value]
			if strings.HasSuffix(call.Import, ".buffer_view.create") && len(call.Args) >= createDimensions {
				created := tensorOf(p.Name, call.Args[createElementType], call.Args[createDimensions:])
				created.Packed = p.Packed
				*p = created
			}
		}
	}
}

// inputIndex returns which of Inputs a value is, if it is always the same one.
func (s *Signature) inputIndex(value bytecode.Fact) (index int, ok bool) {
	index = int(value.Value)
	return index, value.Source == bytecode.FromArgument && index < len(s.Inputs)
}

func sameTensor(a, b Param) bool { return a.Type == b.Type && slices.Equal(a.Shape, b.Shape) }

func tensorOf(name string, elementType bytecode.Fact, dims []bytecode.Fact) Param {
	if len(dims) > element.MaxRank { // No tensor is like that.
		return Param{Name: name, Kind: Tensor}
	}
	p := Param{Name: name, Kind: Tensor, Ranked: true, Shape: make([]int, len(dims))}
	if elementType.Source == bytecode.FromConstant {
		p.Type = element.Type(elementType.Value)
	}
	for i, dim := range dims {
		p.Shape[i] = element.Dynamic
		if dim.Source == bytecode.FromConstant {
			p.Shape[i] = max(int(dim.Value), element.Dynamic)
		}
	}
	return p
}

// Accepts reports whether a tensor may be passed for p, as far as is known.
func (p Param) Accepts(t element.Type, shape []int) bool {
	if !element.Fits(t, p.Type) {
		return false
	}
	return !p.Ranked || slices.EqualFunc(shape, p.Shape, dimensionFits)
}

// TakesPacked reports whether a tensor is of booleans that p is known to take at eight to a byte.
// A module compiled with --iree-experimental-packed-i1-storage shows that only by the length that it demands.
func (p Param) TakesPacked(t element.Type, shape []int) bool {
	if t != element.Bool {
		return false
	}
	if p.Packed {
		return true
	}
	count, err := element.ByteSize(t, shape)
	return err == nil && count > 1 && p.Bytes == hostvalue.PackedSize(count)
}

func dimensionFits(got, want int) bool { return got == want || want == element.Dynamic }

// Names returns the name of each of params.
func Names(params []Param) []string {
	names := make([]string, len(params))
	for i := range params {
		names[i] = params[i].Name
	}
	return names
}

// DimNames returns the name of each dimension, which may be empty, or nil if none has one.
func (p Param) DimNames() []string {
	if !slices.ContainsFunc(p.Dims, func(dim Dimension) bool { return dim.Name != "" }) {
		return nil
	}
	names := make([]string, len(p.Dims))
	for axis, dim := range p.Dims {
		names[axis] = dim.Name
	}
	return names
}

// TypeName spells what p takes: 1x?xf32, batch x 3 x f32, i32, list.
func (p Param) TypeName() string {
	switch {
	case p.Kind == Scalar:
		return p.Type.String()
	case p.Ranked && len(p.Shape) == 0:
		return "0-d " + p.Type.String()
	case p.Ranked:
		return p.describeTensor()
	}
	return string(p.Kind)
}

// describeTensor puts blanks between the dimensions if one is spelled by its name, in which there may be an x.
func (p Param) describeTensor() string {
	plain := element.Describe(p.Type, p.Shape)
	words := strings.SplitN(plain, "x", len(p.Shape)+1)
	named := false
	for axis, size := range p.Shape {
		if size == element.Dynamic && axis < len(p.Dims) && p.Dims[axis].Name != "" {
			words[axis] = p.Dims[axis].Name
			named = true
		}
	}
	if !named {
		return plain
	}
	return strings.Join(words, " x ")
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
