package protocol

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Signature is what a function takes and returns, all of it tensors or scalars.
type Signature struct{ Inputs, Outputs []core.Param }

// SignatureOf refuses a function whose values have no form in the protocol.
func SignatureOf(f *core.Function) (*Signature, error) {
	s := &Signature{f.Inputs(), f.Outputs()}
	for _, p := range slices.Concat(s.Inputs, s.Outputs) {
		mayBeTensor := p.Kind == core.KindTensor || p.Kind == core.KindScalar || p.Kind == core.KindRef
		mayHaveDatatype := kindOf(p.Type) == element.Opaque || datatypeOf(p.Type) != ""
		if !mayBeTensor || !mayHaveDatatype {
			return nil, status.Errorf(status.Incompatible,
				"%v cannot be served: the protocol has no form for %v; "+
					"export a function that takes and returns tensors of booleans, i8 to i64, f16, bf16, f32 or f64", f, p)
		}
	}
	return s, nil
}

// Description is a tensor in a model's metadata. An unknown type is empty, and an unknown rank is [-1].
type Description struct {
	Name     string   `json:"name"`
	Datatype string   `json:"datatype"`
	Shape    []int64  `json:"shape"`
	DimNames []string `json:"dim_names,omitempty"`
}

// Describe returns the metadata of a signature's inputs or outputs.
func Describe(params []core.Param) []Description {
	list := make([]Description, len(params))
	for i, p := range params {
		list[i] = Description{p.Name, datatypeOf(p.Type), widen(p.Shape), p.DimNames}
		if !hasShape(p) {
			list[i].Shape = []int64{core.Dynamic}
			list[i].DimNames = nil
		}
	}
	return list
}

// Properties has the names of dimensions for gRPC, whose description of a tensor has no field for them.
// A key is like inputs.NAME.dim_names, and its value is a JSON array.
func (s *Signature) Properties() map[string]string {
	properties := map[string]string{}
	for role, params := range map[string][]core.Param{"inputs": s.Inputs, "outputs": s.Outputs} {
		for _, d := range Describe(params) {
			if d.DimNames != nil {
				names, _ := json.Marshal(d.DimNames) // Strings always have a form.
				properties[role+"."+d.Name+".dim_names"] = string(names)
			}
		}
	}
	return properties
}

func hasShape(p core.Param) bool { return p.Ranked || p.Kind == core.KindScalar }

func widen(shape []int) []int64 {
	wide := make([]int64, len(shape))
	for i, dim := range shape {
		wide[i] = int64(dim)
	}
	return wide
}

// Arguments returns a request's inputs in the function's order, in host memory, so that the call can be repeated.
// It may rewrite the request's data, so it is called once for each.
func (s *Signature) Arguments(r *Request) ([]any, error) {
	args := make([]any, len(s.Inputs))
	for _, input := range r.Inputs {
		i, err := find(s.Inputs, "input", input.Name)
		if err != nil {
			return nil, err
		}
		if args[i] != nil {
			return nil, invalid("the input %q is given twice", input.Name)
		}
		args[i], err = argument(s.Inputs[i], input.Array)
		if err != nil {
			return nil, about("input", input.Name, err)
		}
	}
	if i := slices.Index(args, nil); i >= 0 {
		p := s.Inputs[i]
		return nil, invalid("the input %q (%s) is missing", p.Name, describe(p.Type, p.Shape))
	}
	return args, nil
}

func find(params []core.Param, role, name string) (int, error) {
	if i := slices.IndexFunc(params, func(p core.Param) bool { return p.Name == name }); i >= 0 {
		return i, nil
	}
	var names []string
	for _, p := range params {
		names = append(names, p.Name)
	}
	name = fmt.Sprintf("%.80s", name)
	return 0, invalid("the model has no %s %q; %s", role, name, spell.Hint(name, names))
}

func argument(p core.Param, a core.Array) (any, error) {
	if hasShape(p) && len(p.Shape) == 0 && slices.Equal(a.Shape, []int{1}) {
		a.Shape = nil // Many clients cannot make an array of rank 0.
	}
	fitsDim := func(got, want int) bool { return got == want || want == core.Dynamic }
	fitsShape := !hasShape(p) || slices.EqualFunc(a.Shape, p.Shape, fitsDim)
	if !fitsType(a.Type, carrierOf(p.Type)) || !fitsShape {
		return nil, invalid("the model takes %s, but %s was sent", describe(p.Type, p.Shape), describe(a.Type, a.Shape))
	}
	if err := narrow(p, &a); err != nil {
		return nil, invalid("%v", err)
	}
	if p.Kind != core.KindScalar {
		return a, nil
	}
	bits := load(a.Data)
	if kindOf(a.Type) == element.Unsigned {
		return bits, nil // The call judges it by its value.
	}
	switch p.Type {
	case core.I32:
		return int32(bits), nil
	case core.F32:
		return math.Float32frombits(uint32(bits)), nil
	case core.F64:
		return math.Float64frombits(bits), nil
	default:
		return int64(bits), nil
	}
}

// narrow gives integers that have travelled in a wider type that of their input.
func narrow(p core.Param, a *core.Array) error {
	if !isWidened(p.Type) {
		return nil
	}
	return recode(a, core.ElementType(element.Make(cmp.Or(signature.ParseSign(p.Sign), kindOf(p.Type)), p.Type.Bits())))
}

// Element returns the bytes that an argument for p has for the one element that text spells.
func Element(p core.Param, text string) ([]byte, error) {
	if datatypeOf(p.Type) == "" {
		return nil, errors.New("the module does not say what type the input has")
	}
	a := core.Array{Type: carrierOf(p.Type)}
	bits, err := parseElement(a.Type, text)
	if err != nil {
		return nil, fmt.Errorf("as %s, %q %w", datatypeOf(a.Type), text, err)
	}
	a.Data = make([]byte, a.Type.Bits()/8)
	store(a.Data, bits)
	return a.Data, narrow(p, &a)
}

// Zeros returns a request of zeros, in which each dynamic dimension is 1. It is nil if a type is unknown.
func (s *Signature) Zeros() *Request {
	request := new(Request)
	for _, d := range Describe(s.Inputs) {
		for i := range d.Shape {
			if d.Shape[i] == core.Dynamic {
				d.Shape[i] = 1
			}
		}
		tensor, err := declare(d.Datatype, d.Shape)
		if err != nil {
			return nil
		}
		tensor.Data = make([]byte, tensor.size())
		request.Inputs = append(request.Inputs, Tensor{Name: d.Name, Array: tensor.Array})
	}
	return request
}

// fitsType takes unsigned integers for signless ones too, since compilers drop the sign that the model's author meant.
func fitsType(got, want core.ElementType) bool {
	if kindOf(want) == element.Opaque || datatypeOf(got) == datatypeOf(want) {
		return true
	}
	return kindOf(want) == element.Signless && kindOf(got) == element.Unsigned && got.Bits() == want.Bits()
}

// Selection is an output that a request wants.
type Selection struct {
	Index  int
	Binary bool
}

// Select returns the outputs that a request wants, in its order.
func (s *Signature) Select(r *Request) ([]Selection, error) {
	var wanted []Selection
	for _, output := range r.Outputs {
		i, err := find(s.Outputs, "output", output.Name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(wanted, func(w Selection) bool { return w.Index == i }) {
			return nil, invalid("the output %q is asked for twice", output.Name)
		}
		wanted = append(wanted, Selection{i, output.Binary})
	}
	if len(wanted) == 0 {
		for i := range s.Outputs {
			wanted = append(wanted, Selection{i, r.Binary})
		}
	}
	return wanted, nil
}

// Output gives a result the form of an output. It calls download for one that is on a device.
func (s *Signature) Output(wanted Selection, results core.Results, download func(*core.Tensor) (core.Array, error)) (Tensor, error) {
	p := s.Outputs[wanted.Index]
	output := Tensor{Name: p.Name, Binary: wanted.Binary}
	var err error
	switch result := results[wanted.Index].(type) {
	case int32, int64, float32, float64:
		output.Type = p.Type
		output.Data, err = binary.Append(nil, binary.LittleEndian, result)
	case *core.Tensor:
		if datatypeOf(result.Type()) == "" {
			return output, outcome.Failed.Errorf("the output %q is a %v tensor, and the protocol has no such datatype", p.Name, result)
		}
		output.Array, err = download(result)
		fitsDeclared := element.Fits(element.Type(output.Type), element.Type(p.Type))
		if fitsDeclared && datatypeOf(p.Type) != "" {
			output.Type = p.Type // The sign is as the metadata promises.
		}
		if err == nil && isWidened(output.Type) {
			err = recode(&output.Array, carrierOf(output.Type))
		}
	default:
		err = outcome.Failed.Errorf("the output %q is neither a tensor nor a number, so the protocol has no form for it", p.Name)
	}
	return output, err
}
