package core

import (
	"context"
	"io"
	"slices"

	"github.com/ireerun/ireerun/core/internal/program"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Module is a loaded .vmfb with its own globals.
//
// Calls into a stateless module run side by side, and after a crash it sets itself up again unasked. A stateful one,
// which changes its globals, takes calls in turn, and refuses them with [ErrStateLost] once a failure may have left
// its state half updated. For several states on one copy of the weights, use [Module.Clone].
type Module struct {
	runtime   *Runtime
	program   *program.Program
	functions []*Function
	// interfaces never changes, and clones share it.
	interfaces interfaces
}

// LoadOption adds to what [Runtime.Load] loads.
type LoadOption func(*loader)

type loader struct {
	program.Sources
	hosts     []hostModule
	overrides []functionOverrides
}

// WithParameters supplies weights from an .irpa, .safetensors or .gguf file, which is mapped where it can be:
// tensors that are not aligned to 64 bytes, as in most .safetensors files, are copied. Clones share the copy,
// unless the module gathers or repacks its weights into buffers of its own.
// The path may also be the index of a sharded model, such as model.safetensors.index.json.
// The unnamed scope is "". Several files may share a scope; the first to have a key wins.
// A file that does not exist gets a warning in the log, and fails only a module that might need it.
func WithParameters(scope, path string) LoadOption {
	return func(l *loader) { l.Parameters = append(l.Parameters, program.Parameters{Scope: scope, Path: path}) }
}

// WithWritableParameters is [WithParameters] for a file that the module may also write to. Its weights are copied.
func WithWritableParameters(scope, path string) LoadOption {
	return func(l *loader) {
		l.Parameters = append(l.Parameters, program.Parameters{Scope: scope, Path: path, Writable: true})
	}
}

// WithLibrary links another .vmfb, whose functions later libraries and the module may import.
func WithLibrary(path string) LoadOption {
	return func(l *loader) { l.Modules = append(l.Modules, program.Source{Path: path}) }
}

// WithLibraryBytes is [WithLibrary] for a module in memory.
func WithLibraryBytes(data []byte) LoadOption {
	return func(l *loader) { l.Modules = append(l.Modules, program.Source{Data: data, InMemory: true}) }
}

// WithWritableConstants lets kernels overwrite constants of up to 1 MiB, as stock IREE does. Test programs need it,
// since the compiler treats a util.unfoldable_constant as scratch space. Without it such a write crashes the driver.
func WithWritableConstants() LoadOption { return func(l *loader) { l.WritableConstants = true } }

// WithTensorTrace sends the output of the module's trace operations to w instead of standard error.
func WithTensorTrace(w io.Writer) LoadOption { return func(l *loader) { l.TensorTrace = w } }

// WithExecutionTrace writes a line to w for each VM instruction that runs.
func WithExecutionTrace(w io.Writer) LoadOption { return func(l *loader) { l.ExecutionTrace = w } }

// Load reads, verifies and links a module, and runs its initializers, which pick devices and load kernels and weights.
// For X.vmfb, the X.irpa that was compiled with it is offered in the scope "model", after any other parameters.
// A large file stays mapped: replace it by renaming, since calls fail with [ErrDataLoss] once it has been changed in place.
func (r *Runtime) Load(ctx context.Context, path string, options ...LoadOption) (*Module, error) {
	return r.load(ctx, program.Source{Path: path}, options)
}

// LoadBytes is [Runtime.Load] for a module in memory, at any alignment. It keeps no reference to data.
func (r *Runtime) LoadBytes(ctx context.Context, data []byte, options ...LoadOption) (*Module, error) {
	return r.load(ctx, program.Source{Data: data, InMemory: true}, options)
}

func (r *Runtime) load(ctx context.Context, source program.Source, options []LoadOption) (*Module, error) {
	if err := r.check(ctx); err != nil {
		return nil, err
	}
	var l loader
	for _, option := range options {
		if option != nil {
			option(&l)
		}
	}
	l.Modules = append(l.Modules, source)
	for _, host := range l.hosts {
		native, err := host.bind(r)
		if err != nil {
			return nil, public(err)
		}
		l.Natives = append(l.Natives, native)
	}
	p, err := program.Load(ctx, r.set, l.Sources)
	if err != nil {
		return nil, public(err)
	}
	declared, err := readInterfaces(ctx, p.Code(), l.overrides)
	if err != nil {
		p.Close()
		return nil, public(err)
	}
	return r.register(p, declared)
}

func (r *Runtime) register(p *program.Program, declared interfaces) (*Module, error) {
	m := &Module{runtime: r, program: p, interfaces: declared}
	for _, export := range p.Code().Exports() {
		if name := export.Name(); name != "__init" && name != "__deinit" {
			m.functions = append(m.functions, &Function{module: m, code: export})
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.modules == nil {
		p.Close()
		return nil, public(r.set.Scheduler.Err())
	}
	r.modules[m] = struct{}{}
	return m, nil
}

// Code returns the module's bytecode and metadata.
func (m *Module) Code() *vm.Module {
	if m.unset() {
		return nil
	}
	return m.program.Code()
}

// Stateful reports whether calls can change the module's globals.
func (m *Module) Stateful() bool { return !m.unset() && m.program.Stateful() }

// TakenOver returns, by a dispatch's name, the provider whose kernel runs in its place. Every other dispatch runs the
// module's own code. The guide is docs/kernels.md.
func (m *Module) TakenOver() map[string]string {
	if m.unset() {
		return nil
	}
	return m.program.Takers()
}

// Functions returns the exported functions, in the module's order.
func (m *Module) Functions() []*Function {
	if m.unset() {
		return nil
	}
	return slices.Clone(m.functions)
}

// Function returns the export of that name. The error for an unknown one offers the nearest.
func (m *Module) Function(name string) (*Function, error) {
	if m.unset() {
		return nil, errUnsetModule()
	}
	for _, f := range m.functions {
		if f.Name() == name {
			return f, nil
		}
	}
	var names []string
	for _, f := range m.functions {
		names = append(names, f.Name())
	}
	return nil, public(status.Errorf(status.NotFound, "the module has no function %q; %s", name, spell.Hint(name, names)))
}

// Call is [Function.Call] by name.
func (m *Module) Call(ctx context.Context, name string, args ...any) (Results, error) {
	f, err := m.Function(name)
	if err != nil {
		return nil, err
	}
	return f.Call(ctx, args...)
}

// Device returns the device on which the module takes its inputs, which is where to upload them.
func (m *Module) Device() *Device {
	if m.unset() {
		return nil
	}
	return m.runtime.devices[m.program.Home().Index]
}

// Ready reports whether a call could begin at once, with no device to restart, no state lost and no file changed.
func (m *Module) Ready() bool { return !m.unset() && m.program.Ready() }

// Prepare does now what the next call would have to do after a crash: restart devices and rerun the initializers.
// The context ends only the wait for that.
func (m *Module) Prepare(ctx context.Context) error {
	if err := m.check(ctx); err != nil {
		return err
	}
	return public(m.program.Prepare(ctx))
}

// Reset gives the module fresh globals, as if it had just been loaded. Calls under way finish on the old ones.
// If the context ends first, the module keeps its globals. The initializers go on, and the next Reset takes them up
// if they are still running, or if the module's state is lost.
func (m *Module) Reset(ctx context.Context) error {
	if err := m.check(ctx); err != nil {
		return err
	}
	return public(m.program.Reset(ctx))
}

// Clone returns a module with fresh globals that shares m's bytecode and weights. Each is closed on its own.
func (m *Module) Clone(ctx context.Context) (*Module, error) {
	if err := m.check(ctx); err != nil {
		return nil, err
	}
	p, err := m.program.Clone(ctx)
	if err != nil {
		return nil, public(err)
	}
	return m.runtime.register(p, m.interfaces)
}

// Close unloads the module once its calls under way have ended. Its results stay usable, and other modules run on.
func (m *Module) Close() error {
	if m.unset() {
		return nil
	}
	m.runtime.mu.Lock()
	delete(m.runtime.modules, m)
	m.runtime.mu.Unlock()
	m.program.Close()
	return nil
}
