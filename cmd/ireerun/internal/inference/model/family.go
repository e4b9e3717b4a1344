package model

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/histogram"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

// Family is what the versions of one model have in common, and what outlasts them.
type Family struct {
	// BatchRows has the rows of each call that batching formed, and QueueTime the wait of each request that succeeded.
	BatchRows, QueueTime *histogram.Histogram
	// Retries counts requests that ran again after a driver was killed, and BrokenBatches the batches that failed.
	Retries, BrokenBatches atomic.Int64

	// sample is a request that a version has answered, with which the next is warmed up.
	sample atomic.Pointer[protocol.Request]
	// lastStateID is the latest id that any state has had.
	lastStateID atomic.Int64
	losses      losses

	// mu guards the fields below. No model's lock is taken while it is held.
	mu        sync.Mutex
	instances map[*instance]struct{}
	// pastRestarts are those of the instances that have closed, by device.
	pastRestarts map[string]int
}

// NewFamily returns the family of a model that has had no version yet.
func NewFamily() *Family {
	return &Family{
		BatchRows:    histogram.ForCounts(),
		QueueTime:    histogram.ForSeconds(),
		instances:    map[*instance]struct{}{},
		pastRestarts: map[string]int{},
	}
}

// newStateID goes by the time, so that no other run of the server has the id. JavaScript holds it exactly.
func (f *Family) newStateID() int64 {
	for {
		last := f.lastStateID.Load()
		id := max(last+1, time.Now().UnixMicro())
		if f.lastStateID.CompareAndSwap(last, id) {
			return id
		}
	}
}

func (f *Family) add(inst *instance) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.instances[inst] = struct{}{}
}

// close ends an instance's processes. It may be called again.
func (f *Family) close(inst *instance) {
	f.mu.Lock()
	if _, open := f.instances[inst]; open {
		delete(f.instances, inst)
		for _, device := range inst.deviceStats() {
			f.pastRestarts[device.Name] += device.Restarts
		}
	}
	f.mu.Unlock()
	inst.runtime.Close()
}

// DeviceStats adds up one device over a model's versions and instances.
type DeviceStats struct {
	// Name is that of the fallback, if one is in use.
	Name        string
	MemoryInUse int64
	// MemoryLimit is for all the models on the device.
	MemoryLimit int64
	Restarts    int
}

// Devices returns a snapshot, sorted by name.
func (f *Family) Devices() []DeviceStats {
	f.mu.Lock()
	defer f.mu.Unlock()
	totals := map[string]DeviceStats{}
	for name, restarts := range f.pastRestarts {
		totals[name] = DeviceStats{Name: name, Restarts: restarts}
	}
	for inst := range f.instances {
		for _, device := range inst.deviceStats() {
			device.MemoryInUse += totals[device.Name].MemoryInUse
			device.Restarts += totals[device.Name].Restarts
			device.MemoryLimit = max(device.MemoryLimit, totals[device.Name].MemoryLimit)
			totals[device.Name] = device
		}
	}
	return slices.SortedFunc(maps.Values(totals), func(a, b DeviceStats) int { return cmp.Compare(a.Name, b.Name) })
}

func (inst *instance) deviceStats() []DeviceStats {
	var all []DeviceStats
	for _, device := range inst.runtime.Devices() {
		now := device.Status()
		stats := DeviceStats{Name: device.Name(), MemoryInUse: now.MemoryInUse, MemoryLimit: now.MemoryLimit, Restarts: now.Restarts}
		if now.FellBack != nil {
			stats.Name = now.Choice
		}
		all = append(all, stats)
	}
	return all
}
