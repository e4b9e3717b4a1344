// Package testdriver is a driver for tests. It runs real kernels, but it can keep its memory from the host,
// and at a chosen step it fails, dies, freezes or lies.
package testdriver

import (
	"context"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/localsync"
	"github.com/ireerun/ireerun/plugins/localtask"
)

// Name is the driver's name.
const Name = "faulty"

// Driver returns the driver.
func Driver() hal.Driver { return driver{localsync.Driver()} }

type driver struct{ hal.Driver }

func (d driver) Info() hal.DriverInfo {
	return hal.DriverInfo{Name: Name, Options: append(d.Driver.Info().Options,
		hal.Option{Name: "private", Kind: hal.BoolOption, Help: "work on memory that the host cannot map"},
		hal.Option{Name: "concurrent", Kind: hal.BoolOption, Help: "execute several submissions at once"},
		hal.Option{Name: "say", Kind: hal.TextOption, Help: "text to print on both streams at each step"},
		hal.Option{Name: "grid_limit", Kind: hal.IntegerOption, Help: "the most workgroups along any axis"},
		hal.Option{Name: "memory", Kind: hal.IntegerOption, Help: "the bytes of memory that the device says it has"},
		hal.Option{Name: "fault", Kind: hal.TextOption, Help: "what to do at the step"},
		hal.Option{Name: "step", Kind: hal.IntegerOption, Help: "which call of the driver is faulty, from 1 for Open"},
		hal.Option{Name: "marker", Kind: hal.TextOption, Help: "a file to create at the fault; while it exists there is none"},
	)}
}

func (d driver) Open(ctx context.Context, settings hal.Settings) (hal.Device, error) {
	dev := &device{settings: settings}
	if err := dev.step("Open"); err != nil {
		return nil, err
	}
	inner := d.Driver
	if settings.Options.Bool("concurrent") {
		inner = localtask.Driver()
	}
	var err error
	dev.Device, err = inner.Open(ctx, settings)
	if err != nil {
		return nil, err
	}
	if settings.Options.Bool("private") {
		return privateDevice{dev}, nil
	}
	return dev, nil
}

type device struct {
	hal.Device
	settings hal.Settings
	steps    atomic.Int64
}

func (d *device) Info() hal.DeviceInfo {
	info := d.Device.Info()
	if limit := uint32(d.settings.Options.Int("grid_limit")); limit > 0 {
		info.Limits.Grid = [3]uint32{limit, limit, limit}
	}
	if size := d.settings.Options.Int("memory"); size > 0 {
		info.MemoryBytes = size
	}
	return info
}

func (d *device) MaxSubmissions() int {
	if concurrent, ok := d.Device.(hal.Concurrent); ok {
		return concurrent.MaxSubmissions()
	}
	return 1
}

func (d *device) LoadExecutable(ctx context.Context, source hal.Source) (hal.Executable, error) {
	if err := d.step("LoadExecutable"); err != nil {
		return nil, err
	}
	return d.Device.LoadExecutable(ctx, source)
}

func (d *device) Execute(work *hal.Submission) error {
	if err := d.step("Execute"); err != nil {
		return err
	}
	return d.Device.Execute(work)
}
