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
		f := &hostFunction{runtime: r, fn: reflect.ValueOf(m.functions[name])}
		if f.fn.Kind() != reflect.Func || f.fn.IsNil() || f.fn.Type().IsVariadic() {
			return nil, invalid("%s.%s is a %T, not a function with a fixed number of parameters", m.name, name, m.functions[name])
		}
		f.inputs, f.outputs = slices.Collect(f.fn.Type().Ins()), slices.Collect(f.fn.Type().Outs())
		if f.takesContext = len(f.inputs) > 0 && f.inputs[0] == reflect.TypeFor[context.Context](); f.takesContext {
			f.inputs = f.inputs[1:]
		}
		if n := len(f.outputs); n > 0 && f.outputs[n-1] == reflect.TypeFor[error]() {
			f.outputs = f.outputs[:n-1]
		}
		inputs, badInput := hostCodes(f.inputs, reflect.TypeFor[*Device]())
		outputs, badOutput := hostCodes(f.outputs, reflect.TypeFor[Array]())
		if bad := cmp.Or(badInput, badOutput); bad != nil {
			return nil, invalid("%s.%s uses the Go type %v where a module cannot; see core.WithHostModule", m.name, name, bad)
		}
		module.Functions = append(module.Functions, vm.Native{Name: name, Signature: "0" + inputs + "_" + outputs, Func: f.call})
	}
	return module, nil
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
	call := t.Host.(*natives.Call)
	var lent Results
	defer func() { lent.Close() }()
	var in []reflect.Value
	if f.takesContext {
		ctx, leave := call.Enter()
		defer leave()
		in = append(in, reflect.ValueOf(ctx))
	}
	for i, want := range f.inputs {
		arg, err := f.decode(call, args[i], want)
		if lent = append(lent, arg); err != nil {
			return err
		}
		if arg == nil {
			in = append(in, reflect.Zero(want))
		} else if in = append(in, reflect.ValueOf(arg)); reflect.TypeOf(arg) != want {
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
	e := encoder{runtime: f.runtime, call: call}
	for i, t := range f.outputs {
		p := paramOf(scalarCode(t))
		var err error
		if results[i], err = e.encode(out[i].Interface(), &p, 0); err != nil {
			return err
		}
	}
	return call.Wait(e.ready, sched.Forever, sched.Origin{})
}

func (f *hostFunction) decode(call *natives.Call, v vm.Value, want reflect.Type) (any, error) {
	if device, ok := v.Ref.(*natives.Device); ok {
		return f.runtime.devices[device.Index], nil
	}
	arg, err := (&decoder{runtime: f.runtime, call: call}).decode(v, signature.ScalarType(scalarCode(want)), 0)
	if data, ok := arg.(Bytes); ok && want.Kind() == reflect.String {
		arg = string(data)
	}
	return arg, err
}
