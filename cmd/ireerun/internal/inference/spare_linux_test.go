package inference_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/testdriver"
)

func init() { testDrivers = append(testDrivers, testdriver.Driver()) }

func TestASpareStartsOnlyWithRoomForIt(t *testing.T) {
	t.Parallel()
	gpu := func(bytes int) core.DeviceConfig {
		return core.DeviceConfig{Driver: testdriver.Name, Options: map[string]string{"private": "true", "memory": fmt.Sprint(bytes)}}
	}
	for name, test := range map[string]struct {
		device    core.DeviceConfig
		instances float64
	}{
		"a full device":                     {core.DeviceConfig{Driver: "local-sync", MemoryLimit: 600_000}, 1},
		"a GPU of unknown size":             {gpu(0), 1},
		"a GPU with room for the data only": {gpu(1 << 29), 1},
		"a GPU with room":                   {gpu(1 << 31), 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log logText
			o := options(rowsModel("steps"))
			test.device.KillTimeout = 50 * time.Millisecond
			o.Models[0].Runtime.Devices[0] = test.device
			o.Logger = hclog.New(&hclog.LoggerOptions{Output: &log})
			c := start(t, o)
			for range 2 {
				c.background(t.Context(), "steps", inputs("INT32 [50000] ["+strings.Repeat("0,", 49_999)+"0]"))
			}
			if test.instances == 1 {
				eventually(t, "the log says why there is no spare", func() bool { return log.has("are sure to be free") })
			}
			c.awaitMetric(`ireerun_model_instances{model="steps"}`, test.instances)
		})
	}
}
