//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package localtask_test

import (
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/plugins/localtask"
	"github.com/ireerun/ireerun/sdk"
	"github.com/ireerun/ireerun/sdk/conformance"
)

func TestMain(m *testing.M) {
	sdk.Embed(localtask.Driver())
	m.Run()
}

func TestConformance(t *testing.T) { conformance.Test(t, conformance.Target{Device: "local-task"}) }

func TestConformanceWithManyWorkers(t *testing.T) {
	device := core.DeviceConfig{Driver: "local-task", Options: map[string]string{"workers": "37"}}
	conformance.Test(t, conformance.Target{Config: core.Config{Devices: []core.DeviceConfig{device}}})
}
