// Package limits checks dispatches against what a device negotiated.
// The host does so when a dispatch is recorded, and the plugin's executor when an indirect grid is read.
package limits

import (
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/status"
)

const axes = "XYZ"

// Empty reports whether a grid has no workgroups.
func Empty(grid [3]uint32) bool { return slices.Contains(grid[:], 0) }

// CheckGrid refuses a grid that the device cannot launch. An empty one is never launched, and so always passes.
func CheckGrid(limits *hal.Limits, export *hal.Export, grid [3]uint32) error {
	if Empty(grid) {
		return nil
	}
	for axis, count := range grid {
		limit := uint64(limits.Grid[axis])
		if threads := limits.GridThreads[axis]; threads != 0 {
			blocks := threads / uint64(max(export.Block[axis], 1))
			if limit == 0 || blocks < limit {
				limit = max(blocks, 1)
			}
		}
		if limit != 0 && uint64(count) > limit {
			return status.Errorf(status.OutOfRange, "the grid has %d workgroups along the %c axis, and the device's limit is %d; "+
				"a grid cannot be split, so use smaller inputs, or recompile with a newer compiler or larger tiles",
				count, axes[axis], limit)
		}
	}
	return nil
}

// CheckDispatch refuses what is wrong with a dispatch whatever its grid.
func CheckDispatch(limits *hal.Limits, export *hal.Export, bindings, constants int) error {
	if bindings < export.Bindings || constants < export.Constants {
		return status.Errorf(status.InvalidArgument, "it is given %d bindings and %d constants, but reads %d and %d; the module is damaged",
			bindings, constants, export.Bindings, export.Constants)
	}
	type measure struct {
		what         string
		count, limit int64
	}
	block := export.Block
	for _, m := range [...]measure{
		{"bindings", int64(bindings), int64(limits.Bindings)},
		{"constants", int64(constants), int64(limits.Constants)},
		{"bytes of shared memory", export.SharedMemory, limits.SharedMemory},
		{"threads along a block's X axis", int64(block[0]), int64(limits.Block[0])},
		{"threads along a block's Y axis", int64(block[1]), int64(limits.Block[1])},
		{"threads along a block's Z axis", int64(block[2]), int64(limits.Block[2])},
		{"threads in a block", int64(block[0]) * int64(block[1]) * int64(block[2]), int64(limits.BlockThreads)},
	} {
		if m.limit != 0 && m.count > m.limit {
			return status.Errorf(status.OutOfRange, "it needs %d %s, and the device's limit is %d; recompile the module for this device",
				m.count, m.what, m.limit)
		}
	}
	return nil
}

// CheckAlignment refuses a binding in a device's own memory that does not start at a multiple of alignment.
func CheckAlignment(alignment int64, bindings []hal.Range) error {
	for i := range bindings {
		if b := &bindings[i]; b.Length > 0 && b.Offset%alignment != 0 {
			return status.Errorf(status.InvalidArgument, "binding %d starts %d bytes past a multiple of %d, which the device needs; "+
				"recompile with --iree-stream-resource-min-offset-alignment=%[3]d, and align any slice of a tensor that you pass",
				i, b.Offset%alignment, alignment)
		}
	}
	return nil
}
