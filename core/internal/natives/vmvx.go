package natives

import (
	"context"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// vmvx returns the microkernels that code's host side imports, as served by a provider, or nil if it imports none.
func (e *Env) vmvx(ctx context.Context, code *vm.Module) (*vm.NativeModule, error) {
	const prefix = "vmvx."
	imports := slices.DeleteFunc(slices.Clone(code.Imports()), func(i vm.Import) bool { return !strings.HasPrefix(i.Name, prefix) })
	if len(imports) == 0 {
		return nil, nil
	}
	s, err := e.hostSession(ctx)
	if err != nil {
		return nil, err
	}
	provider, err := s.Provider(ctx, "the host code of module "+code.Name(), imports)
	if err != nil {
		return nil, err
	}
	module := &vm.NativeModule{Name: "vmvx"}
	for _, kernel := range provider.Kernels() {
		if name, ok := strings.CutPrefix(kernel.Name, prefix); ok {
			module.Functions = append(module.Functions, vm.Native{Name: name, Signature: kernel.Signature, Func: callKernel(provider, kernel.Name)})
		}
	}
	return module, nil
}

func callKernel(provider *device.Provider, name string) func(t *vm.Thread, args, results []vm.Value) error {
	run := func(h *Host, args, results []vm.Value) error {
		for _, arg := range args {
			if buffer, ok := arg.Ref.(*vm.Buffer); ok { // It goes to the provider as a copy.
				if err := h.borrow(buffer.Len()); err != nil {
					return err
				}
			}
		}
		values, err := provider.CallKernel(h.Context, name, args)
		if err != nil {
			return err
		}
		if len(values) != len(results) {
			return status.Errorf(status.Internal, "the provider gave %d results, not %d", len(values), len(results))
		}
		for i, bits := range values {
			results[i].Bits = bits
		}
		return nil
	}
	return func(t *vm.Thread, args, results []vm.Value) error {
		h := t.Host.(*Host)
		h.thread = t
		if h.Quota != nil {
			return h.runBounded(run, args, results)
		}
		return run(h, args, results)
	}
}
