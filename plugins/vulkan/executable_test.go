package vulkan

import (
	"errors"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/spirv"
)

func TestASubgroupSizeThatDoesNotFitIsNamed(t *testing.T) {
	for _, c := range []struct {
		device, required uint32
		warnings         int
		refused          bool
	}{
		{device: 8, warnings: 1},
		{device: 32},
		{device: 32, required: 32},
		{device: 32, required: 64, refused: true},
	} {
		var log strings.Builder
		d := &device{physical: new(physical), features: featureSet{subgroupOperations[0]: true}}
		d.physical.vulkan11.SubgroupSize = c.device
		d.settings.Logger = hclog.New(&hclog.LoggerOptions{Output: &log})
		code := &shader{Module: new(spirv.Module), capabilities: []uint32{firstSubgroupCapability}}
		k := &kernelSource{code: code, subgroupSize: c.required}
		err := errors.Join(d.checkKernel(k), d.checkKernel(k))
		refused := errors.Is(err, hal.Incompatible) && strings.Contains(err.Error(), "subgroups of 64 threads")
		if refused != c.refused || (err != nil) != c.refused || strings.Count(log.String(), "results may be wrong") != c.warnings {
			t.Errorf("%+v: got %v, and the log %q", c, err, &log)
		}
	}
}
