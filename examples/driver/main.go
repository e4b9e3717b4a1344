// Command ireerun-driver-plain is a whole driver: it runs CPU kernels on one thread, in order.
// The guide that goes with it is docs/drivers.md.
package main

import (
	"context"
	"errors"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk"
	"github.com/ireerun/ireerun/sdk/cpu"
)

func main() { sdk.Serve(driver{}) }

type driver struct{}

func (driver) Info() hal.DriverInfo {
	return hal.DriverInfo{
		Name:    "plain",
		Version: "1.0.0",
		Summary: "An example that runs CPU kernels on one thread",
		Options: cpu.Options(),
	}
}

func (driver) Devices(context.Context, hal.Settings) ([]hal.Listing, error) { return cpu.Devices() }

// Needs implements [hal.Confinable].
func (driver) Needs(settings hal.Settings) hal.Needs { return cpu.Needs(settings) }

func (driver) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	if settings.Path != "" {
		return nil, hal.Errorf(hal.NotFound, "there is no device %q; leave the path out", settings.Path)
	}
	loader, err := cpu.NewLoader(settings)
	if err != nil {
		return nil, err
	}
	thread, err := cpu.NewThread(settings)
	if err != nil {
		return nil, errors.Join(err, loader.Close())
	}
	return &device{loader: loader, thread: thread}, nil
}

type device struct {
	loader *cpu.Loader
	thread *cpu.Thread
}

func (d *device) Info() hal.DeviceInfo {
	info := cpu.Describe()
	info.IDs = []string{"local-plain"} // A module that was compiled for a CPU asks for "local*".
	return info
}

func (d *device) LoadExecutable(_ context.Context, source hal.Source) (hal.Executable, error) {
	return d.loader.Load(source)
}

// Execute has nothing to do for a barrier, because it finishes each command before it starts the next.
func (d *device) Execute(work *hal.Submission) error {
	for i, command := range work.Commands {
		if work.Cancel.Load() != 0 {
			break
		}
		switch command := command.(type) {
		case *hal.Fill:
			command.RunOnHost()
		case *hal.Copy:
			command.RunOnHost()
		case *hal.Dispatch:
			if err := d.thread.Dispatch(work, i); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *device) Close() error { return errors.Join(d.thread.Close(), d.loader.Close()) }
