package main

import (
	"context"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/hal"
)

const chipName = "Abacus 1 (simulated)"

type device struct {
	capacity int64
	used     atomic.Int64
	lane     *hal.Lane
}

func (d *device) Info() hal.DeviceInfo {
	return hal.DeviceInfo{
		Name:        chipName,
		IDs:         []string{"abacus"},
		Formats:     []string{format},
		Queries:     map[string]map[string]int64{"abacus.chip": {"generation": 1}},
		MemoryBytes: d.capacity,
		Limits:      hal.Limits{Grid: [3]uint32{1 << 20, 1 << 10, 1 << 10}, Bindings: maxSlots, Constants: maxSlots},
	}
}

// memory is a block on the chip. A real driver would hold a device address here.
type memory struct {
	owner *device
	bytes []byte
}

// Allocate makes the device a hal.Allocator, so buffers live on the chip and the host reaches them only by copies.
func (d *device) Allocate(size int64) (hal.Memory, error) {
	used := d.used.Add(size)
	if size > d.capacity || used > d.capacity {
		used = d.used.Add(-size)
		return nil, hal.Errorf(hal.ResourceExhausted, "the chip has %d bytes free", d.capacity-used)
	}
	return &memory{owner: d, bytes: make([]byte, size)}, nil
}

func (m *memory) Close() error {
	m.owner.used.Add(-int64(len(m.bytes)))
	return nil
}

// bytesOf stands for the chip's DMA engine, which reaches both kinds of memory.
func bytesOf(r hal.Range) []byte {
	if r.Memory == nil {
		return r.Host
	}
	return r.Memory.(*memory).bytes[r.Offset:][:r.Length]
}

func (d *device) LoadExecutable(_ context.Context, source hal.Source) (hal.Executable, error) {
	code, err := assemble(string(source.Data))
	if err != nil {
		return nil, err
	}
	return code, nil
}

func (d *device) Execute(work *hal.Submission) error {
	defer func() { d.lane.Command = 0 }()
	for i, command := range work.Commands {
		if work.Cancel.Load() != 0 {
			break
		}
		// After a crash or a timeout, the host reads the lane.
		d.lane.Command = uint32(i + 1)
		d.lane.HasWorkgroup = 0
		switch command := command.(type) {
		case *hal.Fill:
			fill := *command
			fill.Target = hal.Range{Host: bytesOf(command.Target), Length: command.Target.Length}
			fill.RunOnHost()
		case *hal.Copy:
			copy(bytesOf(command.Target), bytesOf(command.Source))
		case *hal.Dispatch:
			if err := d.dispatch(command, work.Cancel); err != nil {
				workgroup := d.lane.Workgroup
				return &hal.CommandError{Command: i, Workgroup: &workgroup, Err: err}
			}
		}
	}
	return nil
}

func (d *device) dispatch(dispatch *hal.Dispatch, cancel *atomic.Uint32) error {
	chip := machine{dispatch: dispatch, cancel: cancel}
	kernel := dispatch.Executable.(*executable).kernels[dispatch.Export]
	grid := dispatch.Grid
	d.lane.HasWorkgroup = 1
	for z := range grid[2] {
		for y := range grid[1] {
			for x := range grid[0] {
				chip.workgroup = [3]uint32{x, y, z}
				d.lane.Workgroup = chip.workgroup
				if err := chip.run(kernel); err != nil || cancel.Load() != 0 {
					return err
				}
			}
		}
	}
	return nil
}

func (d *device) Close() error { return nil }
