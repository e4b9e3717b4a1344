package core_test

import (
	"runtime"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/systemtest"
)

func TestASandboxIsRefusedWhereThereIsNone(t *testing.T) {
	if platform.Sandboxes {
		t.Skip("this system has one")
	}
	for _, device := range []core.DeviceConfig{
		{Driver: "local-task", Sandbox: true},
		{Driver: "local-task", Fallback: []core.DeviceConfig{{Driver: "local-sync", Sandbox: true}}},
	} {
		wantError(t, errorOf(core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{device}})), core.ErrUnimplemented, "only Linux")
	}
}

func TestCPUsAreKeptToOrRefused(t *testing.T) {
	pinnedTo := func(cpus ...int) (*core.Runtime, error) {
		return core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{{Driver: "local-task", CPUs: cpus}}})
	}
	wantError(t, errorOf(pinnedTo(1000)), core.ErrUnavailable, "CPUs")
	rt, err := pinnedTo(0)
	if !systemtest.FastPath && runtime.GOOS != "windows" {
		wantError(t, err, core.ErrUnavailable, "cannot keep a process on chosen CPUs")
		return
	}
	if err != nil {
		t.Skip("this process may not use CPU 0: ", err)
	}
	defer rt.Close()
	if workers := rt.Devices()[0].Status().Info.Concurrency; workers != 1 {
		t.Errorf("there are %d workers", workers)
	}
}
