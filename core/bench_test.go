package core_test

import (
	"testing"

	"github.com/ireerun/ireerun/core"
)

// BenchmarkCall is for profiling the path of a warm call. scripts/benchmark has the comparison with stock IREE.
func BenchmarkCall(b *testing.B) {
	for _, device := range []core.DeviceConfig{localSync, localTask} {
		b.Run(device.Driver, func(b *testing.B) {
			m := load(b, open(b, device), digits)
			classify, image := function(b, m, "classify"), must(m.Device().Upload(b.Context(), core.ArrayOf(seven, 8, 8)))(b)
			b.ReportAllocs()
			for b.Loop() {
				results, err := classify.Call(b.Context(), image)
				if err != nil {
					b.Fatal(err)
				}
				results.Close()
			}
		})
	}
}
