package gpu

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
)

// inlineCopyBytes is the most that the library takes from unpinned memory without waiting for the stream.
const inlineCopyBytes = 64 << 10

// Execute implements [hal.Device].
func (d *device) Execute(work *hal.Submission) error {
	s := &d.stream
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() { s.lane.Command = 0 }()
	if err := s.do(s.symbols.ContextSetCurrent, d.context); err != nil {
		return err
	}
	last := -1
	for i, command := range work.Commands {
		if work.Cancel.Load() != 0 {
			break
		}
		if _, isBarrier := command.(*hal.Barrier); isBarrier {
			continue
		}
		last = i
		s.lane.Command = uint32(i) + 1
		if err := d.start(i, command); err != nil {
			return d.fail(i, err, false)
		}
		if err := s.pace(); err != nil {
			return d.fail(i, err, true)
		}
	}
	if s.dispatches > 0 { // On AMD a kernel's fault aborts the process, most likely during this wait.
		s.lane.Command = uint32(s.lastDispatch) + 1
	}
	if err := s.wait(); err != nil {
		return d.fail(last, err, true)
	}
	return nil
}

// fail ends a submission after a command, or the wait for it, has failed. A kernel's fault is reported by
// whichever call comes after it, so then the blame goes to the dispatches in flight.
func (d *device) fail(command int, err error, waiting bool) error {
	s := &d.stream
	dispatches := s.dispatches
	lastDispatch := s.lastDispatch
	err = s.drain(d.withFreeMemory(err))
	if dispatches > 0 && (waiting || errors.Is(err, hal.DeviceLost)) {
		command = lastDispatch
		if dispatches > 1 {
			err = fmt.Errorf("%w; %d dispatches were in flight, of which this is the last; the device option %s = true tells them apart",
				err, dispatches, synchronousOption)
		}
	}
	return &hal.CommandError{Command: command, Err: err}
}

// start queues a command, or runs it if it does not involve the GPU.
func (d *device) start(index int, command hal.Command) error {
	switch c := command.(type) {
	case *hal.Dispatch:
		if err := d.launch(c); err != nil {
			return err
		}
		d.stream.dispatches++
		d.stream.lastDispatch = index
		return nil
	case *hal.Fill:
		if err := d.fill(c); err != nil {
			return fmt.Errorf("filling %s: %w", bytesText(c.Target.Length), err)
		}
		return nil
	case *hal.Copy:
		if err := d.copy(c); err != nil {
			return fmt.Errorf("copying %s: %w", bytesText(c.Target.Length), err)
		}
		return nil
	}
	return hal.Errorf(hal.Unimplemented, "the command %T is not supported", command)
}

func (d *device) launch(c *hal.Dispatch) error {
	s := &d.stream
	e := c.Executable.(*executable)
	export := &e.info.Exports[c.Export]
	k := e.kernels[c.Export]
	// The kernel takes an address for each of its bindings, and then each of its constants.
	for i := range export.Bindings {
		s.values[i] = deviceAddress(&c.Bindings[i])
	}
	for i := range export.Constants {
		s.values[export.Bindings+i] = uintptr(c.Constants[i])
	}
	grid := c.Grid
	block := export.Block
	err := s.enqueue(s.symbols.LaunchKernel, k.function, uintptr(grid[0]), uintptr(grid[1]), uintptr(grid[2]),
		uintptr(block[0]), uintptr(block[1]), uintptr(block[2]), k.dynamicShared, s.handle, uintptr(unsafe.Pointer(&s.parameters)), 0)
	if err != nil {
		return fmt.Errorf("launching %dx%dx%d workgroups of %dx%dx%d threads, with %s of shared memory each: %w",
			grid[0], grid[1], grid[2], block[0], block[1], block[2], bytesText(export.SharedMemory), err)
	}
	return nil
}

func (d *device) fill(c *hal.Fill) error {
	s := &d.stream
	if c.Target.Memory == nil {
		if err := s.wait(); err != nil {
			return err
		}
		c.RunOnHost()
		return nil
	}
	symbol := s.symbols.Fill32
	pattern := uintptr(c.Pattern)
	switch c.PatternSize {
	case 1:
		symbol = s.symbols.Fill8
		pattern &= 0xff
	case 2:
		symbol = s.symbols.Fill16
		pattern &= 0xffff
	}
	return s.enqueue(symbol, deviceAddress(&c.Target), pattern, uintptr(c.Target.Length)/uintptr(c.PatternSize), s.handle)
}

// copy takes care with unpinned memory. Given that, the library would first wait for the stream, and spin meanwhile.
func (d *device) copy(c *hal.Copy) error {
	s := &d.stream
	source := &c.Source
	target := &c.Target
	length := uintptr(c.Target.Length)
	switch {
	case source.Memory != nil && target.Memory != nil:
		return s.enqueue(s.symbols.CopyDeviceToDevice, deviceAddress(target), deviceAddress(source), length, s.handle)
	case target.Memory != nil:
		if length > inlineCopyBytes && !d.pins.covers(source.Host) {
			if err := s.wait(); err != nil {
				return err
			}
		}
		return s.enqueue(s.symbols.CopyHostToDevice, deviceAddress(target), hostAddress(source.Host), length, s.handle)
	case source.Memory != nil && d.pins.covers(target.Host):
		return s.enqueue(s.symbols.CopyDeviceToHost, hostAddress(target.Host), deviceAddress(source), length, s.handle)
	}
	if err := s.wait(); err != nil {
		return err
	}
	if source.Memory == nil {
		c.RunOnHost()
		return nil
	}
	if err := s.enqueue(s.symbols.CopyDeviceToHost, hostAddress(target.Host), deviceAddress(source), length, s.handle); err != nil {
		return err
	}
	return s.wait() // A later upload from this memory would read it at once.
}
