// Package batch joins requests along their first dimension, pads them to one length, and cuts the results apart.
package batch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core"
)

// whole stands for a dimension that is the same for a batch as for each of its requests.
const whole = -1

// Layout says how a function's inputs are joined and its outputs cut.
type Layout struct {
	// lengths are the inputs' dynamic dimensions after the first. Those of one name are one length.
	lengths         []length
	inputs, outputs []tensor
}

type length struct {
	name string
	// input is the first that has it.
	input  string
	padded bool
}

type tensor struct {
	// lengths has an index of Layout.lengths, or whole, for each dimension after the first.
	lengths []int
	// pad is one element, or nil.
	pad []byte
}

// NewLayout explains why a function cannot be batched. pads has an element, or nil, for each input.
func NewLayout(inputs, outputs []core.Param, pads [][]byte) (*Layout, error) {
	if len(inputs) == 0 {
		return nil, errors.New("the function has no input to join requests along")
	}
	if err := checkRows(slices.Concat(inputs, outputs)); err != nil {
		return nil, err
	}
	l := new(Layout)
	for i, p := range inputs {
		if err := l.addInput(p, pads[i]); err != nil {
			return nil, err
		}
	}
	for i, p := range outputs {
		if err := l.addOutput(i, p); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// checkRows requires that each tensor has the rows of a batch as its first dimension, and as no other.
func checkRows(params []core.Param) error {
	var rowNames []string
	for _, p := range params {
		if p.Kind != core.KindTensor || !p.Ranked || len(p.Shape) == 0 || p.Shape[0] != core.Dynamic {
			return fmt.Errorf("every input and output needs a dynamic first dimension, but there is %v; "+
				"compile the model with that dimension open", p)
		}
		rowNames = append(rowNames, nameOf(p, 0))
	}
	for _, p := range params {
		for dim := 1; dim < len(p.Shape); dim++ {
			if name := nameOf(p, dim); name != "" && slices.Contains(rowNames, name) {
				return fmt.Errorf("requests are joined along the first dimension, but %v has %s at another place", p, name)
			}
		}
	}
	return nil
}

func nameOf(p core.Param, dim int) string {
	if p.DimNames == nil {
		return ""
	}
	return p.DimNames[dim]
}

// find returns the index of the length of that name, or whole.
func (l *Layout) find(name string) int {
	return slices.IndexFunc(l.lengths, func(other length) bool { return name != "" && other.name == name })
}

func (l *Layout) addInput(p core.Param, pad []byte) error {
	input := tensor{pad: pad}
	for dim := 1; dim < len(p.Shape); dim++ {
		if p.Shape[dim] != core.Dynamic {
			input.lengths = append(input.lengths, whole)
			continue
		}
		own := length{name: nameOf(p, dim), input: p.Name, padded: pad != nil}
		i := l.find(own.name)
		if i == whole {
			i = len(l.lengths)
			l.lengths = append(l.lengths, own)
		}
		if first := l.lengths[i]; first.padded != own.padded {
			return fmt.Errorf("the inputs %s and %s share the dimension %s, but only one has a pad value; give each one",
				first.input, own.input, own.name)
		}
		input.lengths = append(input.lengths, i)
	}
	l.inputs = append(l.inputs, input)
	return nil
}

func (l *Layout) addOutput(position int, p core.Param) error {
	pads := slices.ContainsFunc(l.lengths, func(other length) bool { return other.padded })
	var output tensor
	for dim := 1; dim < len(p.Shape); dim++ {
		i := whole
		if p.Shape[dim] == core.Dynamic {
			i = l.find(nameOf(p, dim))
			if i == whole && pads {
				return fmt.Errorf("padding cannot be cut from %v, since no input's dimension has the name of its dimension %d; "+
					`name the two alike, as in inputs.0.dims = ["batch", "length"] and outputs.%d.dims`, p, dim, position)
			}
		}
		if i != whole && !l.lengths[i].padded {
			i = whole
		}
		output.lengths = append(output.lengths, i)
	}
	l.outputs = append(l.outputs, output)
	return nil
}

// Pads reports whether an input may differ in length between the requests of a batch.
func (l *Layout) Pads(input int) bool {
	t := l.inputs[input]
	return t.pad != nil && slices.ContainsFunc(t.lengths, func(i int) bool { return i != whole })
}
