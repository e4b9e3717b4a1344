package cpu

import (
	"math/bits"
	"runtime"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

// A command is made of units that can run in any order: the workgroups of a dispatch, or the blocks of a fill or a copy.
const (
	blockSize = 64 << 10
	// blocksPerCheck bounds how long a fill or a copy goes without looking at the cancel word.
	blocksPerCheck = 128
)

// unitCount returns how many units a command has, or false if that passes 64 bits.
func unitCount(command hal.Command) (uint64, bool) {
	switch c := command.(type) {
	case *hal.Dispatch:
		high, low := bits.Mul64(uint64(c.Grid[0])*uint64(c.Grid[1]), uint64(c.Grid[2]))
		return low, high == 0
	case *hal.Fill:
		return blockCount(c.Target), true
	case *hal.Copy:
		return blockCount(c.Target), true
	}
	return 0, true
}

func blockCount(r hal.Range) uint64 { return (uint64(len(r.Host)) + blockSize - 1) / blockSize }

func blocks(r hal.Range, first, end uint64) hal.Range {
	host := r.Host[first*blockSize : min(end*blockSize, uint64(len(r.Host)))]
	return hal.Range{Host: host, Length: int64(len(host))}
}

func gridTooLarge(command int) error {
	return &hal.CommandError{Command: command, Err: hal.Errorf(hal.OutOfRange, "the grid has more than 2^64 workgroups")}
}

func workgroupAt(grid *[3]uint32, index uint64) (x, y, z uint32) {
	if index == 0 {
		return 0, 0, 0
	}
	row := index / uint64(grid[0])
	return uint32(index % uint64(grid[0])), uint32(row % uint64(grid[1])), uint32(row / uint64(grid[1]))
}

// batch is native dispatches that wait to be run in one call, since entering native code costs as much as several small ones.
type batch struct {
	runs [64]native.Run
	// words holds the addresses and lengths of their bindings.
	words               [512]uintptr
	runCount, wordCount int
}

// runInOrder runs the commands from first up to end, whole and on this thread alone.
func (t *Thread) runInOrder(work *hal.Submission, first, end int) error {
	t.begin(work)
	var err error
	for i := first; i < end && err == nil && t.cancel.Load() == 0; i++ {
		if units, ok := unitCount(work.Commands[i]); !ok {
			err = gridTooLarge(i)
		} else if units > 0 {
			err = t.add(work.Commands[i], i, 0, units)
		}
	}
	err = t.finish(err)
	runtime.KeepAlive(work)
	return err
}

// finish runs what is batched and leaves the thread idle. It returns the error of the earliest command.
func (t *Thread) finish(later error) error {
	err := t.flush()
	t.lane.Command = 0
	if err == nil {
		return later
	}
	return err
}

// add runs the units from first up to end of a command, or batches them.
func (t *Thread) add(command hal.Command, index int, first, end uint64) error {
	dispatch, isDispatch := command.(*hal.Dispatch)
	if isDispatch && dispatch.Executable.(*executable).native != nil {
		return t.addNative(dispatch, index, first, end)
	}
	if err := t.flush(); err != nil {
		return err
	}
	t.lane.Command = uint32(index + 1)
	if isDispatch {
		return t.runAdded(dispatch, first, end)
	}
	t.lane.HasWorkgroup = 0
	for ; first < end && t.cancel.Load() == 0; first += blocksPerCheck {
		transfer(command, first, min(end, first+blocksPerCheck))
	}
	return nil
}

func transfer(command hal.Command, first, end uint64) {
	switch c := command.(type) {
	case *hal.Fill:
		part := hal.Fill{Target: blocks(c.Target, first, end), Pattern: c.Pattern, PatternSize: c.PatternSize}
		part.RunOnHost()
	case *hal.Copy:
		part := hal.Copy{Source: blocks(c.Source, first, end), Target: blocks(c.Target, first, end)}
		part.RunOnHost()
	}
}

func (t *Thread) runAdded(dispatch *hal.Dispatch, first, end uint64) error {
	t.grid = dispatch.Grid
	t.left = end - first
	t.started = false
	x, y, z := workgroupAt(&dispatch.Grid, first)
	t.lane.Workgroup = [3]uint32{x, y, z}
	t.lane.HasWorkgroup = 1
	if err := dispatch.Executable.(*executable).added.Run(t, dispatch); err != nil {
		return t.blame(err)
	}
	return nil
}

func (t *Thread) addNative(dispatch *hal.Dispatch, index int, first, end uint64) error {
	code := dispatch.Executable.(*executable).native
	b := &t.batch
	count := len(dispatch.Bindings)
	if b.runCount == len(b.runs) || b.wordCount+2*count > len(b.words) {
		if err := t.flush(); err != nil {
			return err
		}
	}
	if size := code.Info.Exports[dispatch.Export].SharedMemory; size > 0 {
		if _, err := t.Scratch(int(size)); err != nil {
			return &hal.CommandError{Command: index, Err: err}
		}
	}
	addresses, lengths := b.words[b.wordCount:][:count], b.words[b.wordCount+count:][:count]
	for i := range dispatch.Bindings {
		host := dispatch.Bindings[i].Host
		addresses[i] = native.Address(host)
		lengths[i] = uintptr(len(host))
	}
	run := &b.runs[b.runCount]
	run.Entry = code.Entries[dispatch.Export]
	run.Environment = code.Environment()
	run.Count = end - first
	run.X, run.Y, run.Z = workgroupAt(&dispatch.Grid, first)
	run.Command = uint32(index + 1)
	state := &run.State
	state.SizeX, state.SizeY, state.SizeZ = 1, 1, 1
	state.CountX, state.CountY, state.CountZ = dispatch.Grid[0], dispatch.Grid[1], uint16(dispatch.Grid[2])
	state.MaxConcurrency = uint8(t.concurrency)
	state.ConstantCount = uint16(len(dispatch.Constants))
	state.Constants = native.Address(dispatch.Constants)
	state.BindingCount = uint8(count)
	state.Bindings = native.Address(addresses)
	state.BindingLengths = native.Address(lengths)
	b.runCount++
	b.wordCount += 2 * count
	return nil
}

func (t *Thread) flush() error {
	b := &t.batch
	runs := b.runs[:b.runCount]
	if len(runs) == 0 {
		return nil
	}
	b.runCount = 0
	b.wordCount = 0
	if result := t.native.Run(runs, t.cancel); result != 0 {
		return t.blame(hal.Errorf(hal.Internal, "the kernel returned the failure code %d", result))
	}
	return nil
}

// blame puts an error down to the workgroup in the breadcrumb.
func (t *Thread) blame(err error) error {
	workgroup := t.lane.Workgroup
	return &hal.CommandError{Command: int(t.lane.Command) - 1, Workgroup: &workgroup, Err: err}
}
