package vulkan

import (
	"fmt"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// variant is how a kernel's code is changed for a dispatch that is past a limit of the device. The zero value is no change.
type variant struct {
	// byAddress gives it a table of addresses, at set 0, in place of its descriptors.
	byAddress bool
	// inPieces gives it a piece of its grid, in a further set.
	inPieces bool
}

// variantFor returns the one that a dispatch needs.
func (d *device) variantFor(c *hal.Dispatch) variant {
	return variant{byAddress: d.oversizedBinding(c) >= 0, inPieces: d.countPieces(c.Grid) > 1}
}

// oversizedBinding returns the index of one that no descriptor can cover, or -1.
func (d *device) oversizedBinding(c *hal.Dispatch) int {
	for i, one := range kernelOf(c).descriptors {
		if roundUp(c.Bindings[i].Length, 4) > d.longestRange(one.kind) {
			return i
		}
	}
	return -1
}

func (d *device) longestRange(kind uint32) int64 {
	limits := &d.physical.properties.Limits
	if kind == vk.UniformBuffer {
		return int64(limits.MaxUniformBufferRange)
	}
	return int64(limits.MaxStorageBufferRange)
}

// pipelineFor returns that of a dispatch's variant, which it makes at the first need. If there can be none, the error
// has the numbers.
func (k *kernel) pipelineFor(v variant, c *hal.Dispatch) (pipeline, error) {
	if v == (variant{}) {
		return k.plain, nil
	}
	d := k.device
	k.mu.Lock()
	defer k.mu.Unlock()
	if p, found := k.variants[v]; found {
		return p, nil
	}
	code := k.code.Module
	sets := k.sets
	var err error
	if v.byAddress {
		if !d.features["bufferDeviceAddress"] {
			return pipeline{}, d.refuseBinding(c, "the device lacks bufferDeviceAddress")
		}
		code, err = code.ByAddress(k.bindingNumbers())
		if err != nil {
			return pipeline{}, d.refuseBinding(c, fmt.Sprintf("%v, so recompile with --iree-vulkan-dispatch-abi=bda", err))
		}
		sets = []vk.Handle{d.uniformLayout}
	}
	if v.inPieces {
		code, err = code.InPieces(uint32(len(sets)))
		if err != nil {
			return pipeline{}, d.refuseGrid(c.Grid, "it cannot run in pieces, since "+err.Error())
		}
		sets = append(sets[:len(sets):len(sets)], d.uniformLayout)
	}
	p, err := k.newPipeline(code, sets, 0)
	if err == nil {
		k.variants[v] = p
	}
	return p, err
}

func (k *kernel) bindingNumbers() []uint32 {
	numbers := make([]uint32, len(k.descriptors))
	for i, one := range k.descriptors {
		numbers[i] = one.binding
	}
	return numbers
}

func (d *device) refuseBinding(c *hal.Dispatch, why string) error {
	index := d.oversizedBinding(c)
	return hal.Errorf(hal.OutOfRange, "binding %d has %s, and the device's limit for a descriptor is %s; %s",
		index, bytesText(c.Bindings[index].Length), bytesText(d.longestRange(kernelOf(c).descriptors[index].kind)), why)
}
