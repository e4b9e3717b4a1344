package vulkan

import (
	"errors"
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
