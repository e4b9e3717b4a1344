package vulkan

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// Lavapipe cannot allocate such a binding.
func TestABindingPastTheReachOfAKernelsIndicesIsRefused(t *testing.T) {
	d := &device{physical: new(physical)}
	d.physical.properties.Limits.MaxStorageBufferRange = 1<<32 - 1
	needed := rewrite{byAddress: true}
	k := &kernel{device: d, rewrites: map[rewrite]pipeline{needed: {}}}
	k.Bindings = 1
	k.descriptors = []descriptor{{kind: vk.StorageBuffer}}
	_, err := k.pipelineFor(needed, &hal.Dispatch{
		Executable: &executable{kernels: []*kernel{k}},
		Bindings:   []hal.Range{{Length: 5 << 30}},
	})
	if !errors.Is(err, hal.OutOfRange) || !strings.Contains(err.Error(), "32-bit indices") {
		t.Errorf("got %v", err)
	}
}

func TestCodeThatCannotTakeAddressesIsRefusedWithAWayOut(t *testing.T) {
	sources, err := parseExecutable(suiteKernels(t, descriptorFormat))
	if err != nil {
		t.Fatal(err)
	}
	d := &device{physical: new(physical), features: featureSet{"bufferDeviceAddress": true}}
	d.settings.Options = hal.Options{robustOption: "false"}
	k := &kernel{kernelSource: sources[0], device: d}
	k.descriptors[0].binding = 99 // The code has no such one.
	_, err = k.pipelineFor(rewrite{byAddress: true}, &hal.Dispatch{
		Executable: &executable{kernels: []*kernel{k}},
		Bindings:   slices.Repeat([]hal.Range{{Length: 4}}, k.Bindings),
	})
	const want = "; the kernel uses its buffers in a way that needs descriptors, so recompile with --iree-vulkan-dispatch-abi=bda"
	if !errors.Is(err, hal.OutOfRange) || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}
