package natives

import (
	"context"
	"sync"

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

func (n native) bind(module string) vm.Native {
	codes, tuples := parseParameters(n.parameters)
	fixed, groups := tuples[0], tuples[1:]
	name := module + "." + n.name
	run := n.run
	call := func(t *vm.Thread, args, results []vm.Value) error {
		if err := fixed.check(args); err != nil {
			return err
		}
		if len(groups) > 0 {
			if err := checkGroups(groups, args[fixed.width:]); err != nil {
				return err
			}
		}
		h := t.Host.(*Host)
		h.thread = t
		h.native = name
		if h.Quota != nil {
			return h.runBounded(run, args, results)
		}
		return run(h, args, results)
	}
	return vm.Native{Name: n.name, Signature: "0" + codes + "_" + n.results, Func: call}
}

func nothing(*Host, []vm.Value, []vm.Value) error { return nil }

func unsupported(what string) handler {
	return func(*Host, []vm.Value, []vm.Value) error {
		return status.Errorf(status.Unimplemented, "the module uses %s, which ireerun does not support", what)
	}
}
