//go:build unix

package tensor

import (
	"math"
	"testing"

	"github.com/ireerun/ireerun/sdk/cpu"
)

// A module may hold any constants. A plan that takes them must stay inside its bindings, which end at guard pages.
func TestAnyConstantsAreRefusedOrSafe(t *testing.T) {
	window := []uint32{1, 16, 4, 4, 3, 1, 1, 1, 5, 5, 3, 1, 1, 1}
	with := func(first []uint32, more ...uint32) []uint32 { return append(append([]uint32{}, first...), more...) }
	sound := []struct {
		name      string
		constants []uint32
		bindings  int
	}{
		{"matmul_v1", []uint32{7, 20, 33, 1, 0, 0, 0}, 5},
		{"convolution_v1", with(window, 1, 16, 1, 0, 0, 0), 5},
		{"winograd_v1", with(window, 2, 16, 1, 0, 0, 0), 5},
		{"depthwise_v1", with(window, 0, 0, 0), 4},
		{"max_pool_v1", window, 2},
		{"attention_v1", []uint32{2, 2, 5, 7, 4, 4, 0, 0, 1, 1, 64, 32, 4, 64, 32, 4, 64, 32, 4, 0, 0, 7, 64, 32, 4, 70, 35, 7}, 6},
		{"concatenate_v1", []uint32{9, 2, 17, 30}, 3},
		{"transpose_v1", []uint32{2, 17, 9, 1}, 2},
		{"quantized_convolution_v1", with(window, 1, 16, 0, 0, 1, 0, 0, 0), 9},
		{"resize_v1", []uint32{2, 1, 5, 3, 7, 4, 9}, 2},
		{"layer_norm_v1", []uint32{5, 21, 0, 1}, 4},
		{"range_v1", []uint32{100, 3}, 2},
		{"quantize_v1", []uint32{100, 3}, 5},
		{"quantized_matmul_v1", []uint32{7, 20, 33, 0, 1, 1, 0, 0, 0}, 10},
	}
	odd := []uint32{0, 0, 1, 2, 3, 4, 15, 16, 17, 32, 255, 1 << 16, 1 << 30, math.MaxInt32, 1 << 31, math.MaxUint32}
	trials(t, 1, func(t *trial) {
		var bindings [][]byte
		for range 10 {
			bindings = append(bindings, guarded[byte](t, 16<<10))
		}
		for _, kernel := range sound {
			taken := 0
			for range 400 {
				c := &call{name: kernel.name, Offer: cpu.Offer{Constants: with(kernel.constants), Bindings: bindings[:kernel.bindings]}}
				for range 1 + t.IntN(3) {
					c.Constants[t.IntN(len(c.Constants))] = odd[t.IntN(len(odd))]
				}
				if t.try(c) == nil {
					taken++
				}
			}
			if taken < 20 || taken == 400 {
				t.Errorf("%s takes %d of 400 calls", kernel.name, taken)
			}
		}
	})
}
