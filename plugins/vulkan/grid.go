package vulkan

import (
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/spirv"
)

// This file runs a grid that is past the device's limit, in pieces that are not.

// mostPieces bounds the time and the memory that recording one dispatch takes.
const mostPieces = 4096

// countPieces returns how many pieces a grid takes, or anything above mostPieces.
func (d *device) countPieces(grid [3]uint32) uint64 {
	pieces := uint64(1)
	for axis, limit := range d.physical.properties.Limits.MaxComputeWorkGroupCount {
		along := (uint64(grid[axis]) + uint64(limit) - 1) / uint64(limit)
		pieces = min(pieces*along, mostPieces+1)
	}
	return pieces
}

// dispatchInPieces comes once a pipeline of that rewrite is bound.
func (b *batch) dispatchInPieces(p pipeline, k *kernel, c *hal.Dispatch) error {
	d := b.device
	limit := d.physical.properties.Limits.MaxComputeWorkGroupCount
	for number := range d.countPieces(c.Grid) {
		var piece spirv.Piece
		var size [3]uint32
		for axis, count := range c.Grid {
			along := uint64((count-1)/limit[axis] + 1)
			first := uint32(number%along) * limit[axis]
			number /= along
			size[axis] = min(count-first, limit[axis])
			piece.FirstWorkgroup[axis] = first
			piece.FirstThread[axis] = first * k.Block[axis]
			piece.WholeGrid[axis] = count
		}
		if err := b.bindUniform(p, len(k.sets), piece); err != nil {
			return err
		}
		b.dispatch(size)
	}
	return nil
}

func (d *device) refuseGrid(grid [3]uint32, why string) error {
	limit := d.physical.properties.Limits.MaxComputeWorkGroupCount
	return hal.Errorf(hal.OutOfRange, "the grid has %dx%dx%d workgroups, and the device's limit is %dx%dx%d; %s; "+
		"use smaller inputs, or recompile with a newer compiler or larger tiles", grid[0], grid[1], grid[2], limit[0], limit[1], limit[2], why)
}
