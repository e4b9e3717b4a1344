// Package plugintest is a driver that runs nothing, for tests of the layers between a module and a device.
// A test decides when each submission ends, and how.
package plugintest

import (
	"context"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/hal"
)

// Name is that of the driver, and of its executable format.
const Name = "fake"

// Driver is a [hal.Driver]. With the zero value, a device works on host memory and every submission succeeds at once.
type Driver struct {
	// Slots makes a device [hal.Concurrent], if it is more than 1.
	Slots int
	// Capacity makes a device a [hal.Allocator] of that many bytes, if it is not 0.
	Capacity int64
	Limits   hal.Limits
	// Exports are those of every executable.
	Exports []hal.Export
	// OnOpen and OnExecute give the results of Open and Execute, if they are set.
	OnOpen    func(hal.Settings) error
	OnExecute func(*hal.Submission) error
	// OnStart makes a device [hal.Asynchronous], if it is set. OnExecute then serves for Finish too.
	OnStart func(*hal.Submission) (bool, error)
	// OnFree is called when private memory is closed, if it is set.
	OnFree func()
}

// Info implements [hal.Driver].
func (Driver) Info() hal.DriverInfo { return hal.DriverInfo{Name: Name} }

// Devices implements [hal.Driver].
func (Driver) Devices(context.Context, hal.Settings) ([]hal.Listing, error) {
	return []hal.Listing{{Name: Name}}, nil
}

// Open implements [hal.Driver].
func (d Driver) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	if d.OnOpen != nil {
		if err := d.OnOpen(settings); err != nil {
			return nil, err
		}
	}
	if d.Capacity > 0 {
		return &allocator{device: device{d}}, nil
	}
	if d.OnStart != nil {
		return streams{device{d}}, nil
	}
	return device{d}, nil
}

type device struct{ driver Driver }

func (d device) Info() hal.DeviceInfo {
	return hal.DeviceInfo{
		Name:        Name,
		Formats:     []string{Name},
		Concurrency: d.driver.Slots,
		MemoryBytes: d.driver.Capacity,
		Limits:      d.driver.Limits,
	}
}

func (d device) MaxSubmissions() int { return max(d.driver.Slots, 1) }

func (d device) LoadExecutable(context.Context, hal.Source) (hal.Executable, error) {
	return executable{d.driver.Exports}, nil
}

func (d device) Execute(work *hal.Submission) error {
	if d.driver.OnExecute == nil {
		return nil
	}
	return d.driver.OnExecute(work)
}

func (device) Close() error { return nil }

type streams struct{ device }

func (s streams) Start(work *hal.Submission) (bool, error) { return s.driver.OnStart(work) }

func (s streams) Finish(work *hal.Submission) error { return s.Execute(work) }

type executable struct{ exports []hal.Export }

func (e executable) Info() hal.ExecutableInfo {
	return hal.ExecutableInfo{Name: Name, Exports: e.exports}
}

func (executable) Close() error { return nil }

type allocator struct {
	device
	used atomic.Int64
}

func (a *allocator) Allocate(size int64) (hal.Memory, error) {
	used := a.used.Add(size)
	if used > a.driver.Capacity {
		a.used.Add(-size)
		return nil, hal.Errorf(hal.ResourceExhausted, "the device is full")
	}
	return &memory{a, size}, nil
}

type memory struct {
	owner *allocator
	size  int64
}

func (m *memory) Close() error {
	if onFree := m.owner.driver.OnFree; onFree != nil {
		onFree()
	}
	m.owner.used.Add(-m.size)
	return nil
}
