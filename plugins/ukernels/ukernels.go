// Package ukernels is the stock microkernel provider. It has all 32 functions that IREE's VMVX target imports,
// and the kernels that take over the dispatches which `ireerun compile` offers.
//
// On x86-64 it uses AVX2 or AVX-512 where the CPU has them, and plain Go otherwise. Every kernel checks all its bounds
// once, before it writes anything.
package ukernels

import (
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
	"github.com/ireerun/ireerun/plugins/ukernels/internal/tensor"
	"github.com/ireerun/ireerun/sdk/cpu"
	"github.com/ireerun/ireerun/sdk/vmvx"
)

// Provider returns the provider named "stock".
func Provider() hal.Driver { return vmvx.NewProviderWithOffers("stock", Kernels(), Offers()) }

// Offers returns the stock kernels for the dispatches that native modules offer, for another provider to add to or
// replace. There are none on a CPU without AVX2. The slice is the caller's.
func Offers() []cpu.Kernel { return tensor.Kernels() }

// Kernels returns the stock VMVX kernels, for another provider to add to or replace. The slice is the caller's.
//
// The kernels mmt4d, pack and unpack take any tile sizes, and are fastest with those that query_tile_sizes.2d gives,
// which are all 16. A replacement must answer 16 too: compiled modules rely on it.
func Kernels() []vmvx.Kernel { return kernels(simd.Best()) }

func kernels(set *simd.Set) []vmvx.Kernel {
	return append(elementwiseKernels(set),
		vmvx.Kernel{Name: "vmvx.copy.2d.x8", Signature: unarySignature, Func: copy2D[uint8]},
		vmvx.Kernel{Name: "vmvx.copy.2d.x16", Signature: unarySignature, Func: copy2D[uint16]},
		vmvx.Kernel{Name: "vmvx.copy.2d.x32", Signature: unarySignature, Func: copy2D[uint32]},
		vmvx.Kernel{Name: "vmvx.copy.2d.x64", Signature: unarySignature, Func: copy2D[uint64]},
		vmvx.Kernel{Name: "vmvx.fill.2d.x32", Signature: "0irIIII_v", Func: fill2D},
		vmvx.Kernel{Name: "vmvx.mmt4d", Signature: "0rIIrIIrIIIIIiiii_v", Func: tiled{set}.mmt4d},
		vmvx.Kernel{Name: "vmvx.pack", Signature: "0rIIIrIIIIIIIIIIi_v", Func: tiled{set}.pack},
		vmvx.Kernel{Name: "vmvx.unpack", Signature: "0rIIIrIIIIIIIIIi_v", Func: tiled{set}.unpack},
		vmvx.Kernel{Name: "vmvx.query_tile_sizes.2d", Signature: "0IIi_II", Func: queryTileSizes},
	)
}
