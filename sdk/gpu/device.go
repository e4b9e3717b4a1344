package gpu

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// The most arguments of a kernel. Either vendor would take more, but the compiler never passes these.
const (
	maxBindings  = 32
	maxConstants = 64
)

// device is an open GPU.
type device struct {
	library *Library
	symbols *Symbols
	logger  hclog.Logger
	handle  uintptr
	context uintptr
	info    hal.DeviceInfo
	pins    pinSet
	streams []stream
	// submissions and dispatches count those that may be under way, on all streams.
	submissions, dispatches atomic.Int64
	releases                releases
}

func openDevice(library *Library, gpu found, settings hal.Settings) (hal.Device, error) {
	d := &device{library: library, symbols: library.symbols, logger: loggerOf(settings), handle: gpu.handle, context: gpu.handle}
	count, err := streamCount(settings.Options)
	if err != nil {
		return nil, err
	}
	d.streams = make([]stream, count)
	d.pins.enabled = settings.Options.Bool(pinOption)
	if err := d.describe(gpu.name); err != nil {
		return nil, err
	}
	if library.symbols.ContextRetain != "" {
		if err := library.Call(library.symbols.ContextRetain, uintptr(unsafe.Pointer(&d.context)), d.handle); err != nil {
			return nil, fmt.Errorf("making a context on a GPU of %s: %w", bytesText(d.info.MemoryBytes), err)
		}
	}
	if err := d.inContext(func() error { return d.openStreams(settings) }); err != nil {
		if closeErr := d.Close(); closeErr != nil {
			d.logger.Debug("closing a GPU that did not open", "error", closeErr)
		}
		return nil, err
	}
	return d, nil
}

func (d *device) openStreams(settings hal.Settings) error {
	for slot := range d.streams {
		if err := d.streams[slot].open(d, slot, settings); err != nil {
			return err
		}
	}
	return nil
}

func (d *device) closeStreams() error {
	var err error
	for slot := range d.streams {
		err = errors.Join(err, d.streams[slot].close())
	}
	return err
}

// describe fills in the device's info.
func (d *device) describe(name string) error {
	v := d.library.vendor
	var memory uint64
	err := d.library.Call(d.symbols.DeviceTotalMem, uintptr(unsafe.Pointer(&memory)), d.handle)
	ask := func(attribute uintptr) uint32 {
		var value int32
		if err == nil {
			value, err = d.library.Attribute(d.handle, attribute)
		}
		return uint32(value)
	}
	limits := hal.Limits{
		BlockThreads: ask(v.Attributes.BlockThreads),
		SharedMemory: int64(ask(v.Attributes.SharedMemory)),
		Bindings:     maxBindings,
		Constants:    maxConstants,
	}
	for axis := range limits.Grid {
		limits.Grid[axis] = ask(v.Attributes.Grid[axis])
		limits.Block[axis] = ask(v.Attributes.Block[axis])
		limits.GridThreads[axis] = v.GridThreads
	}
	d.info = hal.DeviceInfo{
		Name:        name,
		IDs:         []string{v.Name},
		Formats:     []string{v.Format},
		Concurrency: int(ask(v.Attributes.Multiprocessors)),
		MemoryBytes: int64(memory),
		Limits:      limits,
	}
	if err != nil || v.Identify == nil {
		return err
	}
	chip, err := v.Identify(d.library, d.handle)
	if resultOf(err) == abi.NotSupported {
		d.logger.Info("the GPU's chip is not known, so only the library checks modules against it", "cause", err)
		return nil
	}
	d.info.Architecture = chip.Name
	d.info.Queries = chip.Queries
	return err
}

// inContext runs calls that need the GPU to be current, which is a property of the thread.
func (d *device) inContext(calls func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.library.Call(d.symbols.ContextSetCurrent, d.context); err != nil {
		return err
	}
	return d.withFreeMemory(calls())
}

// withFreeMemory adds the state of the GPU's memory to an error that reports a lack of it. The GPU must be current.
func (d *device) withFreeMemory(err error) error {
	if resultOf(err) != abi.OutOfMemory {
		return err
	}
	var free, total uint64
	if infoErr := d.library.Call(d.symbols.MemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total))); infoErr != nil {
		return fmt.Errorf("%w; the GPU has %s in all (%s)", err, humanize.IBytes(uint64(d.info.MemoryBytes)), infoErr.Error())
	}
	return fmt.Errorf("%w; the GPU has %s free of %s", err, humanize.IBytes(free), humanize.IBytes(total))
}

func (d *device) Info() hal.DeviceInfo { return d.info }

func (d *device) Close() error {
	if done := d.releases.pending(); done != nil {
		<-done
	}
	err := d.inContext(d.closeStreams)
	if d.symbols.ContextRelease != "" {
		err = errors.Join(err, d.library.Call(d.symbols.ContextRelease, d.handle))
	}
	return err
}
