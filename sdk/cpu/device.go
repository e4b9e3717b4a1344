package cpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
)

// Config is what a driver decides about its device, as opposed to what its user does.
type Config struct {
	// IDs become [hal.DeviceInfo]'s. Modules for CPUs ask for one that starts with "local".
	IDs []string
	// Formats are taken as well as the native ones.
	Formats []Format
	// Kernels run in place of the exports that native executables offer under their names. A kernel replaces an earlier
	// one of the same name.
	Kernels []Kernel
	// Concurrent makes the device a [hal.Concurrent]. Each submission under way then has a thread of its own, and they
	// share the other workers. A type that wraps the device must pass on its MaxSubmissions, which is 1 with
	// the setting ZeroMemory.
	Concurrent bool
}

// Open returns a device that works on host memory, set up by the values of [Options] and [PoolOptions] in settings.
//
// The thread that calls Execute is the first worker; the others start when there is first work for them. Commands between
// two barriers are spread over the workers, unless they have been timed and found too short to gain from it.
// With one worker, commands run in order. With any number, the failure reported is the earliest in that order.
func Open(settings hal.Settings, config Config) (hal.Device, error) {
	if err := checkPlatform(); err != nil {
		return nil, err
	}
	if settings.Path != "" && settings.Path != "0" {
		return nil, hal.Errorf(hal.NotFound, "there is no CPU device %q; the driver has one device, which needs no path", settings.Path)
	}
	kernels, err := newKernelSet(config.Kernels)
	if err != nil {
		return nil, err
	}
	workers, err := newWorkers(settings, config.Concurrent)
	if err != nil {
		return nil, err
	}
	loader, err := NewLoader(settings)
	if err != nil {
		return nil, errors.Join(err, workers.close())
	}
	d := &device{info: Describe(), loader: loader, workers: workers, formats: slices.Clone(config.Formats), kernels: kernels}
	d.info.IDs = slices.Clone(config.IDs)
	d.info.Concurrency = workers.count
	if d.info.Concurrency > 1 {
		d.info.Name += fmt.Sprintf(", %d workers", d.info.Concurrency)
	}
	for _, format := range d.formats {
		d.info.Formats = append(d.info.Formats, format.Name)
	}
	if config.Concurrent {
		return concurrentDevice{d}, nil
	}
	return d, nil
}

type device struct {
	info    hal.DeviceInfo
	formats []Format
	kernels kernelSet
	loader  *Loader
	workers *workers
}

type concurrentDevice struct{ *device }

func (d concurrentDevice) MaxSubmissions() int { return len(d.workers.schedulers) }

func (d *device) Info() hal.DeviceInfo { return d.info }

func (d *device) LoadExecutable(ctx context.Context, source hal.Source) (hal.Executable, error) {
	index := slices.IndexFunc(d.formats, func(format Format) bool { return format.Name == source.Format })
	if index < 0 {
		return d.loadNative(source)
	}
	code, err := d.formats[index].Load(ctx, source)
	if err != nil {
		return nil, err
	}
	info := code.Info()
	return &executable{added: code, info: info, costs: make([]cost, len(info.Exports))}, nil
}

func (d *device) loadNative(source hal.Source) (hal.Executable, error) {
	loaded, err := d.loader.Load(source)
	if err != nil {
		return nil, err
	}
	code := loaded.(*executable)
	code.takers = d.kernels.takers(code.info.Exports)
	for i, kernel := range code.takers {
		code.info.Exports[i].TakenOver = kernel != nil
	}
	return code, nil
}

func (d *device) Execute(work *hal.Submission) error {
	if !d.workers.settings.ZeroMemory {
		return d.execute(work)
	}
	err := d.execute(work)
	return cmp.Or(err, d.workers.clear())
}

func (d *device) execute(work *hal.Submission) error {
	s, err := d.workers.scheduler(work.Slot)
	if err != nil {
		return err
	}
	if len(d.kernels) > 0 {
		return s.takeover.execute(s, work)
	}
	return s.execute(work)
}

func (d *device) Close() error { return errors.Join(d.workers.close(), d.loader.Close()) }
