package signature

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// InterfaceKey is the reflection attribute in which a function keeps its model's names, signs and bounds, as JSON.
const InterfaceKey = "ireerun.interface"

const interfaceVersion = 1

// storedInterface is that JSON. Unknown fields are ignored, so a field that must not be needs a new version.
type storedInterface struct {
	Inputs  []storedValue `json:"inputs"`
	Outputs []storedValue `json:"outputs"`
}

type storedValue struct {
	Name string `json:"name"`
	// Type, such as tensor<?x3xi64>, serves for an input that the code never looks at, and so does not describe.
	Type string      `json:"type"`
	Sign string      `json:"sign"`
	Dims []Dimension `json:"dims"`
	Bounds
}

// WithInterface is [Of], with what the function's [InterfaceKey] adds.
func WithInterface(function bytecode.Holder[*bytecode.Export]) (Signature, error) {
	s := Of(function)
	text, ok := bytecode.Decoded(function).Function.Attributes[InterfaceKey]
	if !ok {
		return s, nil
	}
	return s, s.readInterface(text)
}

func (s *Signature) readInterface(text string) error {
	var head struct {
		Version int `json:"version"`
	}
	if json.Unmarshal([]byte(text), &head) == nil && head.Version > interfaceVersion {
		return status.Errorf(status.Unimplemented,
			"the %s of %s has version %d, and only %d is supported; upgrade ireerun, or compile the model again with this one",
			InterfaceKey, s.Name, head.Version, interfaceVersion)
	}
	var stored storedInterface
	err := json.Unmarshal([]byte(text), &stored)
	if err == nil && head.Version != interfaceVersion {
		err = errors.New("it has no valid version")
	}
	if err == nil {
		err = s.applyStored(stored)
	}
	if err != nil {
		return status.Errorf(status.InvalidArgument, "the %s of %s is damaged, or does not fit the function: %w; compile the model again",
			InterfaceKey, s.Name, err)
	}
	return nil
}

func (s *Signature) applyStored(stored storedInterface) error {
	if err := applyStoredValues("inputs", s.Inputs, stored.Inputs); err != nil {
		return err
	}
	if err := applyStoredValues("outputs", s.Outputs, stored.Outputs); err != nil {
		return err
	}
	// Outputs may share a name, since an ONNX graph may return one value twice.
	for i := range s.Inputs {
		if err := checkUnique(s.Inputs, i); err != nil {
			return fmt.Errorf("inputs.%d.name: %w", i, err)
		}
	}
	s.linkDimensions()
	return nil
}

func applyStoredValues(role string, params []Param, values []storedValue) error {
	if len(values) != len(params) {
		return fmt.Errorf("it lists %d %s, but the function has %d", len(values), role, len(params))
	}
	for i, value := range values {
		if field, err := params[i].override(value); err != nil {
			return fmt.Errorf("%s.%d.%s: %w", role, i, field, err)
		}
	}
	return nil
}
