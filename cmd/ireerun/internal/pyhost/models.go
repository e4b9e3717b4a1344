package pyhost

import (
	"context"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/lane"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/queue"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

// model is a loaded module.
type model struct {
	*queue.Model
	module    *core.Module
	functions []*function
}

// function is an export that takes Python's forms of its arguments.
type function struct {
	*core.Function
	inputs, outputs []core.Param
}

// Outputs spares each started call the copy that core makes.
func (f *function) Outputs() []core.Param { return f.outputs }

// Call narrows the integers that NumPy has no type for.
func (f *function) Call(ctx context.Context, args ...any) (core.Results, error) {
	for i, input := range f.inputs[:min(len(args), len(f.inputs))] {
		if !lane.IsOdd(input.Type) {
			continue
		}
		narrow, err := lane.Narrow(ctx, args[i], input.Type)
		if err != nil {
			return nil, status.Errorf(status.Of(err), "argument %d of %s (%v): %v", i, f.Name(), input, err)
		}
		args[i] = narrow
	}
	return f.Function.Call(ctx, args...)
}

func (h *host) keepModel(r *request, module *core.Module) *model {
	m := &model{Model: h.opened.Load().queue.Adopt(h.life, module), module: module}
	for _, export := range module.Functions() {
		m.functions = append(m.functions, &function{Function: export, inputs: export.Inputs(), outputs: export.Outputs()})
	}
	h.keep(r, r.Made, m)
	return m
}

func (h *host) clone(r *request) error {
	m, err := find[*model](&h.objects, r.Target)
	if err != nil {
		return err
	}
	ctx, cancel := r.timed()
	defer cancel()
	module, err := m.module.Clone(ctx)
	if err != nil {
		return err
	}
	h.keepModel(r, module)
	return r.reply()
}

func (h *host) reset(r *request) error {
	m, err := find[*model](&h.objects, r.Target)
	if err != nil {
		return err
	}
	ctx, cancel := r.timed()
	defer cancel()
	if err := m.Reset(ctx); err != nil {
		return err
	}
	return r.reply()
}

func (h *host) closeModel(r *request) error {
	m, err := find[*model](&h.objects, r.Target)
	if err != nil {
		return err
	}
	m.Close()
	return r.reply()
}

// description is what _instance.py and _signature.py read.
type description struct {
	Stateful  bool                  `json:"stateful"`
	Stamps    stamps                `json:"stamps"`
	Functions []functionDescription `json:"functions"`
}

type functionDescription struct {
	Name      string             `json:"name"`
	Signature string             `json:"signature"`
	Inputs    []paramDescription `json:"inputs"`
	Outputs   []paramDescription `json:"outputs"`
}

type paramDescription struct {
	Name string           `json:"name"`
	Kind core.Kind        `json:"kind"`
	Type core.ElementType `json:"type"`
	// Shape has a size, a name or nil for each dimension. It is nil if the rank is not known.
	Shape []any `json:"shape"`
}

func (m *model) describe(files stamps) description {
	d := description{Stateful: m.module.Stateful(), Stamps: files, Functions: []functionDescription{}}
	for _, f := range m.functions {
		d.Functions = append(d.Functions, functionDescription{
			Name:      f.Name(),
			Signature: f.String(),
			Inputs:    describeParams(f.inputs),
			Outputs:   describeParams(f.Outputs()),
		})
	}
	return d
}

func describeParams(params []core.Param) []paramDescription {
	described := make([]paramDescription, len(params))
	for i, p := range params {
		described[i] = paramDescription{Name: p.Name, Kind: p.Kind, Type: lane.Crossing(p.Type), Shape: describeShape(p)}
	}
	return described
}

func describeShape(p core.Param) []any {
	if !p.Ranked {
		return nil
	}
	shape := make([]any, len(p.Shape))
	for axis, size := range p.Shape {
		switch {
		case size != core.Dynamic:
			shape[axis] = size
		case p.DimNames != nil && p.DimNames[axis] != "":
			shape[axis] = p.DimNames[axis]
		}
	}
	return shape
}
