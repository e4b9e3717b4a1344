package natives

import (
	"context"
	"slices"
	"strings"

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
		name, ok := strings.CutPrefix(kernel.Name, prefix)
		if !ok {
			continue
		}
		module.Functions = append(module.Functions, vm.Native{Name: name, Signature: kernel.Signature,
			Func: func(t *vm.Thread, args, results []vm.Value) error {
				values, err := provider.CallKernel(t.Host.(*Call).Context, kernel.Name, args)
				if err == nil && len(values) != len(results) {
					err = status.Errorf(status.Internal, "the provider gave %d results, not %d", len(values), len(results))
				}
				for i := 0; err == nil && i < len(results); i++ {
					results[i].Bits = values[i]
				}
				return err
			},
		})
	}
	return module, nil
}
