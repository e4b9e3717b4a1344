package natives

import (
	"cmp"
	"context"
	"reflect"
	"strings"
	"sync"

	"github.com/ireerun/ireerun/core/internal/command"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// handler runs a native whose refs have been checked against its declaration.
type handler func(h *Host, args, results []vm.Value) error

// native declares one signature of an import. Its parameters are words: i, I and f for numbers, the name of a ref type
// with ? if it may be null, and brackets around a repeated group. Its results are in the VM's notation.
type native struct {
	name, parameters, results string
	run                       handler
}

var standard = sync.OnceValue(func() []vm.Library {
	types := []string{
		"hal.allocator", "hal.buffer", "hal.buffer_view", "hal.channel", "hal.command_buffer", "hal.device",
		"hal.event", "hal.executable", "hal.executable_cache", "hal.fence", "hal.file", "hal.semaphore",
	}
	return []vm.Library{
		build("hal", 7, types, deviceNatives(), bufferNatives(), viewNatives(), commandNatives(), queueNatives(), fenceNatives()),
		build("hal_inline", 0, nil, inlineNatives(), viewNatives()),
		build("hal_loader", 1, nil, loaderNatives()),
		build("io_parameters", 0, nil, parameterNatives()),
		build("check", 0, nil, checkNatives()),
	}
})

// Libraries returns the native modules for code to link against.
func (e *Env) Libraries(ctx context.Context, code *vm.Module) ([]vm.Library, error) {
	libraries := append([]vm.Library(nil), standard()...)
	kernels, err := e.vmvx(ctx, code)
	if kernels != nil {
		libraries = append(libraries, kernels)
	}
	return libraries, err
}

func build(name string, version uint32, types []string, groups ...[]native) *vm.NativeModule {
	module := &vm.NativeModule{Name: name, Version: version, Types: types}
	for _, group := range groups {
		for _, n := range group {
			module.Functions = append(module.Functions, n.bind(name))
		}
	}
	return module
}

// tuple is the fixed arguments of a native, or one of its repeated groups, which all come after those.
type tuple struct {
	width int
	refs  []refParameter
}

type refParameter struct {
	index    int
	kind     reflect.Type // Nil for any.
	optional bool
	word     string
}

// refKinds has the Go type for each word that names a ref, but for "any".
var refKinds = sync.OnceValue(func() map[string]reflect.Type {
	return map[string]reflect.Type{
		"allocator":  reflect.TypeFor[*allocator](),
		"buffer":     reflect.TypeFor[*Buffer](),
		"bytes":      reflect.TypeFor[*vm.Buffer](),
		"commands":   reflect.TypeFor[*command.Recording](),
		"device":     reflect.TypeFor[*Device](),
		"executable": reflect.TypeFor[*command.Executable](),
		"fence":      reflect.TypeFor[*Fence](),
		"file":       reflect.TypeFor[*memoryFile](),
		"view":       reflect.TypeFor[*View](),
	}
})

// parseParameters returns a native's parameters in the VM's notation, and as tuples.
func parseParameters(words string) (codes string, tuples []tuple) {
	tuples = make([]tuple, 1)
	for word := range strings.FieldsSeq(words) {
		last := &tuples[len(tuples)-1]
		switch {
		case word == "[":
			codes += "C"
			tuples = append(tuples, tuple{})
		case word == "]":
			codes += "D"
		case len(word) == 1:
			codes += word
			last.width++
		default:
			name, optional := strings.CutSuffix(word, "?")
			last.refs = append(last.refs, refParameter{index: last.width, kind: refKinds()[name], optional: optional, word: name})
			codes += "r"
			last.width++
		}
	}
	return cmp.Or(codes, "v"), tuples
}

func (n native) bind(module string) vm.Native {
	codes, tuples := parseParameters(n.parameters)
	name, run := module+"."+n.name, n.run
	call := func(t *vm.Thread, args, results []vm.Value) error {
		if err := checkRefs(tuples, args); err != nil {
			return err
		}
		h := t.Host.(*Host)
		h.thread = t
		h.native = name
		return run(h, args, results)
	}
	return vm.Native{Name: n.name, Signature: "0" + codes + "_" + n.results, Func: call}
}

func checkRefs(tuples []tuple, args []vm.Value) error {
	for i := range tuples {
		t := &tuples[i]
		count := uint64(1)
		if i > 0 {
			count = args[0].Bits
			args = args[1:]
		}
		for range count {
			for j := range t.refs {
				p := &t.refs[j]
				ref := args[p.index].Ref
				if reflect.TypeOf(ref) == p.kind {
					continue
				}
				if err := p.check(ref); err != nil {
					return err
				}
			}
			args = args[t.width:]
		}
	}
	return nil
}

// check is for a ref that is not of the parameter's own kind.
func (p *refParameter) check(ref vm.Ref) error {
	switch {
	case ref == nil && !p.optional:
		return status.Errorf(status.InvalidArgument, "a null reference is given where a %s is needed", p.word)
	case ref != nil && p.kind != nil:
		return status.Errorf(status.InvalidArgument, "a %s is given where a %s is needed", ref.RefType(), p.word)
	}
	return nil
}

func nothing(*Host, []vm.Value, []vm.Value) error { return nil }

func unsupported(what string) handler {
	return func(*Host, []vm.Value, []vm.Value) error {
		return status.Errorf(status.Unimplemented, "the module uses %s, which ireerun does not support", what)
	}
}
