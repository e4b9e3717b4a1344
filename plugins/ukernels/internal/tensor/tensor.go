// Package tensor has the kernels that take over the dispatches which `ireerun compile` offers.
//
// Stored modules rely on each kernel's constants and bindings, which docs/stock-kernels.md lists. To change them, add a
// kernel with the next version. A plan checks every size against the bindings, so the loops that it runs check nothing.
package tensor

import (
	"runtime"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
	"github.com/ireerun/ireerun/sdk/cpu"
)

// Kernels returns the kernels for this CPU's best instruction set, or none if it has no vectors that they can use.
func Kernels() []cpu.Kernel {
	sets := simd.Tensors()
	if len(sets) == 0 {
		return nil
	}
	return kernelsFor(sets[len(sets)-1])
}

func kernelsFor(set *simd.Tensor) []cpu.Kernel {
	return []cpu.Kernel{
		kernel("matmul_v1", set, planMatmul),
		kernel("convolution_v1", set, planConvolution),
		kernel("winograd_v1", set, planWinograd),
		kernel("depthwise_v1", set, planDepthwise),
		kernel("max_pool_v1", set, planMaxPool),
		kernel("resize_v1", set, planResize),
		kernel("attention_v1", set, planAttention),
		kernel("layer_norm_v1", set, planLayerNorm),
		kernel("concatenate_v1", set, planConcatenate),
		kernel("transpose_v1", set, planTranspose),
		kernel("range_v1", set, planRange),
		kernel("quantize_v1", set, planQuantize),
		kernel("quantized_matmul_v1", set, planQuantizedMatmul),
		kernel("quantized_convolution_v1", set, planQuantizedConvolution),
	}
}

// job is a dispatch that is ready to run.
type job struct {
	parts   int
	scratch layout
	run     func(part int, scratch []byte)
}

// planner reads a dispatch's operands. It returns nil if there is nothing to write, or they are not ready.
type planner func(set *simd.Tensor, o *operands) *job

// flushDenormals is the control word with which compiled kernels run. A denormal can take a hundred times as long.
const flushDenormals = 0x9FC0

func kernel(name string, set *simd.Tensor, plan planner) cpu.Kernel {
	return cpu.Kernel{Name: name, Plan: func(offer cpu.Offer) (cpu.Plan, error) {
		o := &operands{constants: offer.Constants, bindings: offer.Bindings, workers: max(offer.Workers, 1)}
		j := plan(set, o)
		if j == nil {
			return cpu.Plan{}, o.err
		}
		run := func(part int, scratch []byte) error {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			defer set.SetControl(set.SetControl(flushDenormals))
			j.run(part, scratch)
			return nil
		}
		return cpu.Plan{Parts: j.parts, Scratch: j.scratch.size, Run: run}, nil
	}}
}
