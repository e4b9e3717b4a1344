package vulkan

import (
	"fmt"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// rewrite is how a kernel's code is changed for a dispatch that is past a limit of the device. The zero value is no change.
type rewrite struct {
	// byAddress gives it a table of addresses, at set 0, in place of its descriptors.
	byAddress bool
	// inPieces gives it a piece of its grid, in a further set.
	inPieces bool
}

// farthestReach is how much of a binding a kernel that was compiled for descriptors can index, with signed 32-bit numbers.
const farthestReach = 1 << 31

// rewriteFor returns the one that a dispatch needs.
func (d *device) rewriteFor(c *hal.Dispatch) rewrite {
	return rewrite{byAddress: d.oversizedBinding(c) >= 0, inPieces: d.countPieces(c.Grid) > 1}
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

// pipelineFor returns that of a dispatch's rewrite, which it makes at the first need. If there can be none, the error
// has the numbers.
func (k *kernel) pipelineFor(r rewrite, c *hal.Dispatch) (pipeline, error) {
	if r == (rewrite{}) {
		return k.plain, nil
	}
	d := k.device
	if r.byAddress {
		if err := d.checkAddresses(c); err != nil {
			return pipeline{}, err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if p, found := k.rewrites[r]; found {
		return p, nil
	}
	code := k.code.Module
	sets := k.sets
	var err error
	if r.byAddress {
		code, err = code.ByAddress(k.bindingNumbers())
		if err != nil {
			return pipeline{}, d.refuseBinding(c, fmt.Sprintf("%v, so recompile with --iree-vulkan-dispatch-abi=bda", err))
		}
		sets = []vk.Handle{d.uniformLayout}
	}
	if r.inPieces {
		code, err = code.InPieces(uint32(len(sets)))
		if err != nil {
			return pipeline{}, d.refuseGrid(c.Grid, "it cannot run in pieces, since "+err.Error())
		}
		sets = append(sets[:len(sets):len(sets)], d.uniformLayout)
	}
	p, err := k.newPipeline(code, sets, 0)
	if err == nil {
		k.rewrites[r] = p
	}
	return p, err
}

// checkAddresses refuses a dispatch whose bindings cannot be taken by address, whatever its kernel's code.
func (d *device) checkAddresses(c *hal.Dispatch) error {
	for _, binding := range c.Bindings[:kernelOf(c).Bindings] {
		if binding.Length > farthestReach {
			return d.refuseBinding(c, fmt.Sprintf("by address, the kernel's 32-bit indices reach only %s of %s; use smaller tensors",
				bytesText(farthestReach), bytesText(binding.Length)))
		}
	}
	switch {
	case !d.features["bufferDeviceAddress"]:
		return d.refuseBinding(c, "the device lacks bufferDeviceAddress")
	case d.isRobust():
		return d.refuseBinding(c, "by address, nothing would keep the kernel within its buffers, as a sandbox or "+robustOption+
			" asks; to do without that, recompile with --iree-vulkan-dispatch-abi=bda")
	}
	return nil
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
