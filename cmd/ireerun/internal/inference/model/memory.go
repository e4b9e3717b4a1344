package model

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/core"
)

// gpuProcessSize allows for what a GPU's own libraries take for each process, which no limit counts.
const gpuProcessSize = 1 << 30

// Memory gives all the instances on a device one limit. The zero value is ready to use.
type Memory struct {
	mu      sync.Mutex
	groups  map[groupKey]*core.MemoryGroup
	traffic map[*core.MemoryGroup]*traffic
}

// groupKey has the limit, so that a changed setting takes effect for the versions that load after it.
type groupKey struct {
	name, driver string
	limit        int64
}

// share returns a copy of devices and of their fallbacks, each in the group of its name.
func (m *Memory) share(devices []core.DeviceConfig) []core.DeviceConfig {
	devices = slices.Clone(devices)
	for i := range devices {
		d := &devices[i]
		d.MemoryGroup = m.group(groupKey{choiceName(*d), d.Driver, d.MemoryLimit})
		d.Fallback = m.share(d.Fallback)
	}
	return devices
}

func (m *Memory) group(key groupKey) *core.MemoryGroup {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.groups == nil {
		m.groups = map[groupKey]*core.MemoryGroup{}
	}
	if m.groups[key] == nil {
		m.groups[key] = new(core.MemoryGroup)
	}
	return m.groups[key]
}

// trafficOf returns that of the device on which an instance's module runs.
func (m *Memory) trafficOf(inst *instance, configs []core.DeviceConfig) *traffic {
	var group *core.MemoryGroup
	for i, config := range configs {
		if device := inst.runtime.Devices()[i]; device == inst.module.Device() {
			group = groupInUse(config, device.Status())
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.traffic == nil {
		m.traffic = map[*core.MemoryGroup]*traffic{}
	}
	if m.traffic[group] == nil {
		m.traffic[group] = new(traffic)
	}
	return m.traffic[group]
}

func choiceName(d core.DeviceConfig) string { return cmp.Or(d.Name, d.Driver) }

// groupInUse returns that of a device's first choice, or of the fallback that it has opened.
func groupInUse(d core.DeviceConfig, status core.DeviceStatus) *core.MemoryGroup {
	for _, fallback := range d.Fallback {
		if choiceName(fallback) == status.Choice {
			return fallback.MemoryGroup
		}
	}
	return d.MemoryGroup
}

// checkRoom fails unless the devices can hold another instance like this one, at its peak.
func (inst *instance) checkRoom(configs []core.DeviceConfig) error {
	for i, config := range configs {
		status := inst.runtime.Devices()[i].Status()
		inUse, limit := groupInUse(config, status).Usage()
		free := limit - inUse
		if inst.onGPU && inst.runtime.Devices()[i] == inst.module.Device() {
			free = min(free, status.Info.MemoryBytes-inUse-gpuProcessSize)
		}
		if free < status.MemoryPeak {
			return fmt.Errorf("it may need %s on the device %s, where %s are sure to be free",
				budget.Size(status.MemoryPeak), status.Choice, budget.Size(max(free, 0)))
		}
	}
	return nil
}
