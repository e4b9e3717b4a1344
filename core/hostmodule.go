package core

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/signature"
)

// WithHostModule lets the module import Go functions as "name.key". Their signatures are checked when it is linked.
//
// A function may take a [context.Context] first, which ends when it returns, and may return an error last, which fails
// the call. Its other parameters may be int32, int64, float32, float64, string, [Bytes], [*Tensor], [Buffer], [*Fence],
// [*Device] or []any. Its other results may be those, or an [Array], but not a device. Tensors that it is given or that
// it returns are closed afterwards. Calls into a stateless module can overlap, and so can calls of these functions.
func WithHostModule(name string, functions map[string]any) LoadOption {
	functions = maps.Clone(functions)
	return func(l *loader) { l.hosts = append(l.hosts, hostModule{name, functions}) }
}

type hostModule struct {
	name      string
	functions map[string]any
}

type hostFunction struct {
	runtime         *Runtime
	fn              reflect.Value
	takesContext    bool
	inputs, outputs []reflect.Type
}

func (m hostModule) bind(r *Runtime) (*vm.NativeModule, error) {
	if m.name == "" || strings.Contains(m.name, ".") {
		return nil, invalid("a host module's name must be a word with no dot, not %q", m.name)
	}
	module := &vm.NativeModule{Name: m.name}
	for _, name := range slices.Sorted(maps.Keys(m.functions)) {
		native, err := bindHostFunction(r, m.name, name, m.functions[name])
		if err != nil {
			return nil, err
		}
		module.Functions = append(module.Functions, native)
	}
	return module, nil
}

func bindHostFunction(r *Runtime, module, name string, function any) (vm.Native, error) {
	fn := reflect.ValueOf(function)
	if fn.Kind() != reflect.Func || fn.IsNil() || fn.Type().IsVariadic() {
		return vm.Native{}, invalid("%s.%s is a %T, not a function with a fixed number of parameters", module, name, function)
	}
	f := &hostFunction{runtime: r, fn: fn, inputs: slices.Collect(fn.Type().Ins()), outputs: slices.Collect(fn.Type().Outs())}
	f.takesContext = len(f.inputs) > 0 && f.inputs[0] == reflect.TypeFor[context.Context]()
	if f.takesContext {
		f.inputs = f.inputs[1:]
	}
	if last := len(f.outputs) - 1; last >= 0 && f.outputs[last] == reflect.TypeFor[error]() {
		f.outputs = f.outputs[:last]
	}
	inputs, badInput := hostCodes(f.inputs, reflect.TypeFor[*Device]())
	outputs, badOutput := hostCodes(f.outputs, reflect.TypeFor[Array]())
	if bad := cmp.Or(badInput, badOutput); bad != nil {
		return vm.Native{}, invalid("%s.%s uses the Go type %v where a module cannot; see core.WithHostModule", module, name, bad)
	}
	return vm.Native{Name: name, Signature: "0" + inputs + "_" + outputs, Func: f.call}, nil
}

// hostCodes returns one side of a signature, or the first type that cannot be on it.
func hostCodes(types []reflect.Type, also reflect.Type) (codes string, bad reflect.Type) {
	allowed := []reflect.Type{also}
	for _, sample := range []any{int32(0), int64(0), float32(0), 0.0, "", Bytes{}, &Tensor{}, Buffer{}, &Fence{}, []any{}} {
		allowed = append(allowed, reflect.TypeOf(sample))
	}
	for _, t := range types {
		if !slices.Contains(allowed, t) {
			return "", t
		}
		codes += string(scalarCode(t))
	}
	return cmp.Or(codes, "v"), nil
}

func (f *hostFunction) call(t *vm.Thread, args, results []vm.Value) error {
	host := t.Host.(*natives.Host)
	var lent Results
	defer func() { lent.Close() }()
	var in []reflect.Value
	if f.takesContext {
		ctx, leave := host.Enter()
		defer leave()
		in = append(in, reflect.ValueOf(ctx))
	}
	for i, want := range f.inputs {
		arg, err := f.decode(host, args[i], want)
		lent = append(lent, arg)
		if err != nil {
			return err
		}
		switch reflect.TypeOf(arg) {
		case nil:
			in = append(in, reflect.Zero(want))
		case want:
			in = append(in, reflect.ValueOf(arg))
		default:
			return invalid("argument %d is a %s, but the Go function takes a %v", i, args[i].Ref.RefType(), want)
		}
	}
	out := f.fn.Call(in)
	for _, value := range out[:len(results)] {
		lent = append(lent, value.Interface())
	}
	if len(out) > len(results) && !out[len(results)].IsNil() {
		return private(out[len(results)].Interface().(error))
	}
	e := encoder{runtime: f.runtime, host: host}
	for i, t := range f.outputs {
		p := paramOf(scalarCode(t))
		value, err := e.encode(out[i].Interface(), &p, 0)
		if err != nil {
			return err
		}
		results[i] = value
	}
	return host.Wait(e.ready.Compact(), sched.Forever, nil)
}

func (f *hostFunction) decode(host *natives.Host, v vm.Value, want reflect.Type) (any, error) {
	if device, ok := v.Ref.(*natives.Device); ok {
		return f.runtime.devices[device.Index], nil
	}
	arg, err := (&decoder{runtime: f.runtime, host: host}).decode(v, signature.ScalarType(scalarCode(want)), 0)
	if data, ok := arg.(Bytes); ok && want.Kind() == reflect.String {
		arg = string(data)
	}
	return arg, err
}
