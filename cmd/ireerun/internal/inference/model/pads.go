package model

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/status"
)

// readPads returns an element, or nil, for each input.
func (m *Model) readPads(ctx context.Context) ([][]byte, error) {
	bounded, names, err := m.boundedInputs()
	if err != nil {
		return nil, err
	}
	inputs := m.signature.Inputs
	pads := make([][]byte, len(inputs))
	for _, key := range slices.Sorted(maps.Keys(m.config.Pads)) {
		i, err := signature.PositionOf(key, names)
		if err == nil && pads[i] != nil {
			err = fmt.Errorf("the input %s has another pad value", inputs[i].Name)
		}
		if err == nil {
			pads[i], err = protocol.Element(inputs[i], m.config.Pads[key])
		}
		if err == nil && (bounded[i].Min != nil || bounded[i].Max != nil) {
			err = bounded[i].CheckElements(ctx, element.Type(inputs[i].Type), nil, pads[i])
		}
		if err != nil {
			return nil, status.Errorf(status.InvalidArgument, "models.%s.inputs.%s.pad: %w", m.config.Name, key, err)
		}
	}
	return pads, nil
}

// boundedInputs returns the function's inputs with their bounds, which core does not show, and the names that keys use.
func (m *Model) boundedInputs() ([]signature.Param, []string, error) {
	s, err := signature.WithInterface(m.instances[0].function.Code())
	if err != nil {
		return nil, nil, err
	}
	names := signature.Names(s.Inputs)
	declared := map[string]signature.Override{}
	for key, declaration := range m.config.Interface.Inputs {
		declared[key] = signature.Override(declaration)
	}
	err = s.Override(signature.Overrides{Inputs: declared})
	return s.Inputs, names, err
}
