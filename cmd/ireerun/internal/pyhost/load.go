package pyhost

import (
	"context"
	"os"
	"path/filepath"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/trust"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

// loadOptions are the arguments of Runtime.load. The model is the file at path, unless it has come as bytes.
type loadOptions struct {
	path         string
	module, onnx []byte
	compile      compile.Options
	load         []core.LoadOption
	stamps       stamps
}

func (o *loadOptions) parse(fields []field) {
	var scope string
	for _, f := range fields {
		switch f.name {
		case "path":
			o.path = string(f.data)
		case "module":
			o.module = f.data
		case "onnx":
			o.onnx = f.data
		case "scope":
			scope = string(f.data)
		case "parameters":
			o.load = append(o.load, core.WithParameters(scope, string(f.data)))
			o.stamps.addParameters(string(f.data))
		case "shape":
			o.compile.Shapes = append(o.compile.Shapes, string(f.data))
		case "compile_flag":
			o.compile.Flags = append(o.compile.Flags, string(f.data))
		case "recipe":
			o.compile.Recipe = string(f.data)
		}
	}
}

func (h *host) load(r *request) error {
	opened := h.opened.Load()
	if opened == nil {
		return status.Errorf(status.Internal, "Python has opened no runtime")
	}
	fields, err := r.fields()
	if err != nil {
		return err
	}
	o := loadOptions{compile: opened.settings.Compile, load: []core.LoadOption{core.WithTensorTrace(h.stderr)}, stamps: stamps{}}
	o.compile.Progress = func(step string) { opened.settings.Logger.Info(step) }
	o.parse(fields)

	h.busy.RLock()
	defer h.busy.RUnlock()
	ctx, cancel := r.timed()
	defer cancel()
	module, err := opened.load(ctx, o)
	if err != nil {
		return err
	}
	return r.replyJSON(h.keepModel(r, module).describe(o.stamps))
}

func (r *openRuntime) load(ctx context.Context, o loadOptions) (*core.Module, error) {
	if o.module != nil {
		return r.runtime.LoadBytes(ctx, o.module, o.load...)
	}
	if o.onnx != nil {
		return r.loadONNX(ctx, o)
	}
	if compile.IsModel(o.path) {
		return r.compileAndLoad(ctx, o)
	}
	if len(o.compile.Shapes) > 0 || len(o.compile.Flags) > 0 || o.compile.Recipe != "" {
		r.settings.Logger.Warn("shapes, recipe and compile_flags have no effect, since a .vmfb is compiled already")
	}
	o.stamps.addFile(o.path)
	return r.runtime.Load(ctx, o.path, o.load...)
}

func (r *openRuntime) loadONNX(ctx context.Context, o loadOptions) (*core.Module, error) {
	folder, err := os.MkdirTemp("", "ireerun-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	o.path = filepath.Join(folder, "model.onnx")
	if err := os.WriteFile(o.path, o.onnx, 0o600); err != nil {
		return nil, err
	}
	defer delete(o.stamps, o.path) // Python's bytes cannot change.
	return r.compileAndLoad(ctx, o)
}

func (r *openRuntime) compileAndLoad(ctx context.Context, o loadOptions) (*core.Module, error) {
	if err := trust.CheckModel(o.path, r.devices); err != nil {
		return nil, err
	}
	o.compile.Device = r.runtime.Devices()[0]
	compiled, err := compile.Open(ctx, o.path, o.compile)
	if err != nil {
		return nil, err
	}
	defer compiled.Close()
	o.stamps.addCompiled(o.path, compiled)
	return r.runtime.Load(ctx, compiled.Path(), o.load...)
}
