package executor

import (
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

func TestOnlyWorkgroupsThatRunInThePluginTakeItsThreads(t *testing.T) {
	opened := wire.OpenReply{Device: hal.DeviceInfo{Concurrency: 304}, Slots: 4}
	onCPU := threadsFor(opened)
	opened.PrivateMemory = true
	if onGPU := threadsFor(opened); onCPU != 308 || onGPU != 8 {
		t.Errorf("got %d threads for a CPU, and %d for a GPU", onCPU, onGPU)
	}
}
