package inference_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/testdriver"
)

func init() { testDrivers = append(testDrivers, testdriver.Driver()) }

type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logText) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

func TestNoSpareStartsWithoutRoomForIt(t *testing.T) {
	t.Parallel()
	for name, device := range map[string]core.DeviceConfig{
		"a full device":         {Driver: "local-sync", MemoryLimit: 600_000},
		"a GPU of unknown size": {Driver: testdriver.Name, Options: map[string]string{"private": "true"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log logText
			o := options(rowsModel("steps"))
			device.KillTimeout = 50 * time.Millisecond
			o.Models[0].Runtime.Devices[0] = device
			o.Logger = hclog.New(&hclog.LoggerOptions{Output: &log})
			c := start(t, o)
			for range 2 {
				c.background(t.Context(), "steps", inputs("INT32 [50000] ["+strings.Repeat("0,", 49_999)+"0]"))
			}
			eventually(t, "the log says why there is no spare", func() bool { return log.has("are sure to be free") })
			c.awaitMetric(`ireerun_model_instances{model="steps"}`, 1)
		})
	}
}
