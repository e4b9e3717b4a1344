package gpu

import (
	"fmt"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
)

// inlineCopyBytes is the most that CUDA takes from unpinned memory without waiting for the stream.
const inlineCopyBytes = 64 << 10

// mayWait reports whether queueing a command could wait for the stream. Neither vendor promises otherwise for a copy
// with unpinned memory, however small.
func (s *stream) mayWait(command hal.Command) bool {
	switch c := command.(type) {
	case *hal.Fill:
		return c.Target.Memory == nil
	case *hal.Copy:
		if c.Source.Memory == nil {
			return c.Target.Memory == nil || !s.device.pins.covers(c.Source.Host)
		}
		return c.Target.Memory == nil && !s.device.pins.covers(c.Target.Host)
	}
	return false
}

// queue adds a command to the stream, or runs it if it does not involve the GPU.
func (s *stream) queue(index int, command hal.Command) error {
	switch c := command.(type) {
	case *hal.Dispatch:
		if err := s.launch(c); err != nil {
			return err
		}
		s.dispatches++
		s.lastDispatch = index
		s.device.dispatches.Add(1)
		return nil
	case *hal.Fill:
		if err := s.fill(c); err != nil {
			return fmt.Errorf("filling %s: %w", bytesText(c.Target.Length), err)
		}
		return nil
	case *hal.Copy:
		if err := s.copy(c); err != nil {
			return fmt.Errorf("copying %s: %w", bytesText(c.Target.Length), err)
		}
		return nil
	}
	return hal.Errorf(hal.Unimplemented, "the command %T is not supported", command)
}

func (s *stream) launch(c *hal.Dispatch) error {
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

func (s *stream) fill(c *hal.Fill) error {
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
func (s *stream) copy(c *hal.Copy) error {
	source := &c.Source
	target := &c.Target
	length := uintptr(c.Target.Length)
	switch {
	case source.Memory != nil && target.Memory != nil:
		return s.enqueue(s.symbols.CopyDeviceToDevice, deviceAddress(target), deviceAddress(source), length, s.handle)
	case target.Memory != nil:
		if length > inlineCopyBytes && !s.device.pins.covers(source.Host) {
			if err := s.wait(); err != nil {
				return err
			}
		}
		return s.enqueue(s.symbols.CopyHostToDevice, deviceAddress(target), hostAddress(source.Host), length, s.handle)
	case source.Memory != nil && s.device.pins.covers(target.Host):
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
