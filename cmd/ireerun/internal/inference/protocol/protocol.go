// Package protocol reads and writes the Open Inference Protocol's inference messages, as JSON with the binary tensor
// extension and as protocol buffers, and checks requests against a function's signature.
//
// Decoding allocates nothing that a client can make large before it has been charged to the request's lease.
package protocol

import (
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

// Tensor is a named input or output.
type Tensor struct {
	Name string
	core.Array
	// Binary asks for an output to follow the JSON as bytes.
	Binary bool
}

// Request is an inference request whose tensors are consistent in themselves.
type Request struct {
	ID     string
	Inputs []Tensor
	// Outputs have only Name and Binary. None stands for all, as bytes if Binary.
	Outputs []Tensor
	Binary  bool
	// Timeout and StateID are zero if they were not given.
	Timeout  time.Duration
	StateID  int64
	Sequence Sequence
}

// Response is the answer to a Request. StateID is zero for a stateless model.
type Response struct {
	Model, Version, ID string
	StateID            int64
	Outputs            []Tensor
}

var datatypes = [...]struct {
	name string
	typ  core.ElementType
}{
	{"BOOL", core.Bool},
	{"INT8", core.I8}, {"INT16", core.I16}, {"INT32", core.I32}, {"INT64", core.I64},
	{"UINT8", core.U8}, {"UINT16", core.U16}, {"UINT32", core.U32}, {"UINT64", core.U64},
	{"FP16", core.F16}, {"BF16", core.BF16}, {"FP32", core.F32}, {"FP64", core.F64},
}

func kindOf(t core.ElementType) element.Kind { return element.KindOf(element.Type(t)) }

// isWidened reports whether t is an integer such as i6, which travels in the datatype that it is stored in.
func isWidened(t core.ElementType) bool {
	return element.IsPadded(element.Type(t)) && hostvalue.IsWhole(element.Type(t))
}

// carrierOf returns the type in which elements of t travel.
func carrierOf(t core.ElementType) core.ElementType {
	if isWidened(t) {
		return core.ElementType(hostvalue.Carrier(element.Type(t)))
	}
	return t
}

// recode changes the type of a's integers in place, to one that is stored in the same width.
func recode(a *core.Array, to core.ElementType) error {
	from := element.Type(a.Type)
	a.Type = to
	return hostvalue.Recode(a.Data, element.Type(to), a.Data, from, len(a.Data)/hostvalue.CellSize(from))
}

// datatypeOf returns the protocol's name for t, or "" if it has none.
func datatypeOf(t core.ElementType) string {
	t = carrierOf(t)
	if kindOf(t) == element.Signed {
		t = core.ElementType(element.Make(element.Signless, t.Bits()))
	}
	for _, datatype := range datatypes {
		if datatype.typ == t {
			return datatype.name
		}
	}
	return ""
}

func parseDatatype(name string) (core.ElementType, error) {
	var names []string
	for _, datatype := range datatypes {
		if datatype.name == name {
			return datatype.typ, nil
		}
	}
	for _, datatype := range datatypes {
		names = append(names, datatype.name)
	}
	return 0, invalid("the datatype %.40q is none of %v", name, names)
}

// declared is a tensor as a request announces it, before its data has been looked at.
type declared struct {
	core.Array
	count int
}

func declare(datatype string, shape []int64) (declared, error) {
	t, err := parseDatatype(datatype)
	if err != nil {
		return declared{}, err
	}
	if len(shape) > element.MaxRank {
		return declared{}, invalid("the shape has %d dimensions; the limit is %d", len(shape), element.MaxRank)
	}
	if slices.ContainsFunc(shape, func(dim int64) bool { return dim < 0 }) {
		return declared{}, invalid("the shape %v has a negative dimension; a request gives the actual sizes", shape)
	}
	dims := make([]int, len(shape))
	for i, dim := range shape {
		dims[i] = int(dim)
	}
	size, err := element.ByteSize(element.Type(t), dims)
	if err != nil {
		return declared{}, invalid("the shape %v is too large for any tensor", shape)
	}
	return declared{core.Array{Type: t, Shape: dims}, size / (t.Bits() / 8)}, nil
}

func (d declared) width() int { return d.Type.Bits() / 8 }
func (d declared) size() int  { return d.count * d.width() }

// withBytes returns the tensor whose elements are raw, which it shares.
func (d declared) withBytes(raw []byte) (core.Array, error) {
	if len(raw) != d.size() {
		return core.Array{}, invalid("%s takes %d bytes, but %d were sent", describe(d.Type, d.Shape), d.size(), len(raw))
	}
	if d.Type == core.Bool && slices.ContainsFunc(raw, func(b byte) bool { return b > 1 }) {
		return core.Array{}, invalid("each byte of a BOOL tensor must be 0 or 1")
	}
	d.Data = raw
	return d.Array, nil
}

func (d declared) wrongCount(count int) error {
	return invalid("%s takes %d values, but %d were sent", describe(d.Type, d.Shape), d.count, count)
}

func describe(t core.ElementType, shape []int) string {
	return fmt.Sprintf("%s %v", datatypeOf(t), shape)
}

func about(role, name string, err error) error { return fmt.Errorf("%s %.80q: %w", role, name, err) }

func invalid(format string, args ...any) error { return outcome.Invalid.Errorf(format, args...) }
