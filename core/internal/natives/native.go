package natives

import (
	"cmp"
	"context"
	"reflect"
	"strings"
	"sync"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// handler runs a native whose refs have been checked against its declaration.
type handler func(c *Call, args, results []vm.Value) error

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

func refKind(word string) reflect.Type {
	return reflect.TypeOf(map[string]vm.Ref{
		"device": (*Device)(nil), "allocator": (*allocator)(nil), "buffer": (*Buffer)(nil), "view": (*View)(nil),
		"fence": (*Fence)(nil), "commands": (*device.Recording)(nil), "executable": (*device.Executable)(nil),
		"file": (*memoryFile)(nil), "bytes": (*vm.Buffer)(nil),
	}[word])
}

func (n native) bind(module string) vm.Native {
	signature, tuples := "", make([]tuple, 1)
	for word := range strings.FieldsSeq(n.parameters) {
		last := &tuples[len(tuples)-1]
		switch name, optional := strings.CutSuffix(word, "?"); {
		case word == "[":
			signature, tuples = signature+"C", append(tuples, tuple{})
		case word == "]":
			signature += "D"
		case len(word) == 1:
			signature, last.width = signature+word, last.width+1
		default:
			last.refs = append(last.refs, refParameter{last.width, refKind(name), optional, name})
			signature, last.width = signature+"r", last.width+1
		}
	}
	name, run := module+"."+n.name, n.run
	return vm.Native{Name: n.name, Signature: "0" + cmp.Or(signature, "v") + "_" + n.results, Func: func(t *vm.Thread, args, results []vm.Value) error {
		if err := checkRefs(tuples, args); err != nil {
			return err
		}
		c := t.Host.(*Call)
		c.thread, c.native = t, name
		return run(c, args, results)
	}}
}

func checkRefs(tuples []tuple, args []vm.Value) error {
	for i := range tuples {
		t, count := &tuples[i], uint64(1)
		if i > 0 {
			count, args = args[0].Bits, args[1:]
		}
		for range count {
			for j := range t.refs {
				if p := &t.refs[j]; reflect.TypeOf(args[p.index].Ref) != p.kind {
					if err := p.check(args[p.index].Ref); err != nil {
						return err
					}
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

// group splits a repeated group of tuples off the front of args.
func group(args []vm.Value, width int) (items, rest []vm.Value) {
	end := 1 + int(args[0].Bits)*width
	return args[1:end], args[end:]
}

func i32(v vm.Value) int64 { return int64(int32(v.Bits)) }
func i64(v vm.Value) int64 { return int64(v.Bits) }

func flag(set bool) vm.Value {
	if set {
		return vm.Value{Bits: 1}
	}
	return vm.Value{}
}

func bufferOf(v vm.Value) *Buffer   { return v.Ref.(*Buffer) }
func bytesOf(v vm.Value) *vm.Buffer { return v.Ref.(*vm.Buffer) }

func pointsOf(v vm.Value) sched.Points {
	if v.Ref == nil {
		return nil
	}
	return v.Ref.(*Fence).Points
}

// dataOf returns the content of a vm.buffer, or nothing for a null one.
func dataOf(v vm.Value) ([]byte, error) {
	if v.Ref == nil {
		return nil, nil
	}
	return bytesOf(v).Bytes()
}

// textOf is for names. One that is absurdly long, or cannot be read, is a name that nothing has.
func textOf(v vm.Value) string {
	const longest = 64 << 10
	if v.Ref == nil {
		return ""
	}
	data, err := slice(bytesOf(v), 0, min(bytesOf(v).Len(), longest))
	if err != nil {
		return "(unreadable)"
	}
	return string(data)
}

func nothing(*Call, []vm.Value, []vm.Value) error { return nil }

func unsupported(what string) handler {
	return func(*Call, []vm.Value, []vm.Value) error {
		return status.Errorf(status.Unimplemented, "the module uses %s, which ireerun does not support", what)
	}
}
