package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/core"
)

type jsonRequest struct {
	ID         string         `json:"id"`
	Parameters jsonParameters `json:"parameters"`
	Inputs     []jsonInput    `json:"inputs"`
	Outputs    []struct {
		Name       string         `json:"name"`
		Parameters jsonParameters `json:"parameters"`
	} `json:"outputs"`
}

type jsonInput struct {
	Name       string         `json:"name"`
	Datatype   string         `json:"datatype"`
	Shape      []int64        `json:"shape"`
	Parameters jsonParameters `json:"parameters"`
	// Data is what [outline] left in the place of the array.
	Data *struct {
		Array *int `json:"#"`
	} `json:"data"`
}

type jsonParameters map[string]json.RawMessage

// DecodeJSON reads a REST request: its JSON, and the bytes that follow that. The tensors may share raw's memory.
func DecodeJSON(text, raw []byte, lease *budget.Lease) (*Request, error) {
	skeleton, arrays, err := outline(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if err != nil {
		return nil, err
	}
	parsedSize := int64(len(skeleton)) * skeletonGrowth
	if err := lease.Grow(parsedSize); err != nil {
		return nil, err
	}
	defer lease.Shrink(parsedSize - int64(len(skeleton)))
	var message jsonRequest
	if err := json.Unmarshal(skeleton, &message); err != nil {
		return nil, explainJSON(err)
	}
	request, err := message.options()
	if err != nil {
		return nil, err
	}
	source := jsonSource{arrays, raw, lease}
	for _, input := range message.Inputs {
		array, err := source.read(input)
		if err != nil {
			return nil, about("input", input.Name, err)
		}
		request.Inputs = append(request.Inputs, Tensor{Name: input.Name, Array: array})
	}
	if len(source.raw) > 0 {
		return nil, invalid("%d bytes after the JSON belong to no input's binary_data_size", len(source.raw))
	}
	return request, nil
}

func explainJSON(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return invalid("the request is not valid JSON: %w", err)
	case mismatch.Field == "":
		return invalid("the request must be a JSON object, but is a JSON %.40s", mismatch.Value)
	}
	want := "an object"
	switch kind := mismatch.Type.Kind(); {
	case kind == reflect.Slice, mismatch.Field == "inputs.data":
		want = "an array"
	case kind == reflect.String:
		want = "a string"
	case kind == reflect.Int64:
		want = "a whole number of at most 63 bits"
	}
	return invalid("%s has a JSON %.40s where %s belongs", mismatch.Field, mismatch.Value, want)
}

// options returns the request without its inputs.
func (m *jsonRequest) options() (*Request, error) {
	request := &Request{ID: m.ID}
	var err error
	request.Binary, err = parameters(m.Parameters.value).flag("binary_data_output", false)
	if err != nil {
		return nil, err
	}
	for _, output := range m.Outputs {
		binary, err := parameters(output.Parameters.value).flag("binary_data", request.Binary)
		err = errors.Join(err, refuseExtensions(output.Parameters))
		if err != nil {
			return nil, about("output", output.Name, err)
		}
		request.Outputs = append(request.Outputs, Tensor{Name: output.Name, Binary: binary})
	}
	return request, request.setParameters(m.Parameters.value)
}

// jsonSource is where the inputs' elements are. Each array, and each raw byte, is read once.
type jsonSource struct {
	arrays [][]byte
	raw    []byte
	lease  *budget.Lease
}

func (s *jsonSource) read(input jsonInput) (core.Array, error) {
	if err := refuseExtensions(input.Parameters); err != nil {
		return core.Array{}, err
	}
	if input.Shape == nil {
		return core.Array{}, invalid("the shape is missing")
	}
	tensor, err := declare(input.Datatype, input.Shape)
	isRaw := input.Parameters["binary_data_size"] != nil
	switch {
	case err != nil:
		return core.Array{}, err
	case isRaw == (input.Data != nil):
		return core.Array{}, invalid("give either data or the parameter binary_data_size")
	case isRaw:
		return s.readRaw(tensor, input.Parameters.value)
	}
	i := input.Data.Array
	if i == nil || *i < 0 || *i >= len(s.arrays) || s.arrays[*i] == nil {
		return core.Array{}, invalid("data must be an array")
	}
	text := s.arrays[*i]
	s.arrays[*i] = nil
	return tensor.withText(text, s.lease)
}

func (s *jsonSource) readRaw(tensor declared, p parameters) (core.Array, error) {
	size, isWhole := p.whole("binary_data_size")
	if !isWhole || size < 0 {
		return core.Array{}, invalid("binary_data_size must be a whole number of bytes")
	}
	if size > int64(len(s.raw)) {
		return core.Array{}, invalid(
			"binary_data_size is %d, but only %d bytes are left after the JSON, whose length "+
				"Inference-Header-Content-Length must give",
			size, len(s.raw))
	}
	data := s.raw[:size:size]
	s.raw = s.raw[size:]
	return tensor.withBytes(data)
}
