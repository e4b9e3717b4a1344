package core_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
)

// FuzzModule runs damaged modules for real. They may fail or crash their driver, but never panic in the host or hang it.
func FuzzModule(f *testing.F) {
	for _, path := range []string{
		cases + "async_chain_fence_fail.vmfb", cases + "oom_result.vmfb", cases + "two_devices.vmfb", "testdata/gate.vmfb",
		features + "hal_inline.vmfb", features + "hal_loader.vmfb", features + "parameters_gather.vmfb",
		features + "parameters_scatter.vmfb", features + "stateful.vmfb", features + "values.vmfb",
	} {
		f.Add(must(os.ReadFile(path))(f))
	}
	device := core.DeviceConfig{
		Driver: "local-sync", MemoryLimit: 64 << 20, KillTimeout: 20 * time.Millisecond, StartTimeout: 5 * time.Second,
		Restart: core.RestartPolicy{Backoff: time.Nanosecond, Cooldown: time.Nanosecond},
	}
	rt := open(f, device, device)
	f.Fuzz(func(t *testing.T, data []byte) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		judge := func(err error) {
			if err != nil && strings.Contains(err.Error(), "runtime error") && !strings.Contains(err.Error(), "driver local-sync") {
				t.Fatal(err)
			}
		}
		m, err := rt.LoadBytes(ctx, data, core.WithParameters("net", cases+"inputs/net.irpa"))
		judge(err)
		if err != nil {
			return
		}
		defer m.Close()
		for _, function := range m.Functions() {
			var args []any
			for _, input := range function.Inputs() {
				switch {
				case input.Kind == core.KindScalar:
					args = append(args, 4)
				case input.Ranked:
					args = append(args, core.Array{Type: input.Type, Shape: input.Shape})
				default:
					args = append(args, four)
				}
			}
			results, err := function.Call(ctx, args...)
			judge(err)
			judge(errorOf(results.Tensor(0).Download(ctx)))
			results.Close()
		}
	})
}
