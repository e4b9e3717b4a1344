package hal

import "sync/atomic"

// Submission is commands to run in order. Those between two barriers may also overlap.
type Submission struct {
	Commands []Command
	// Cancel turns non-zero when nobody wants the result any more. The device should then start nothing new and return;
	// it need not return an error. It is never nil, and native code may poll it.
	Cancel *atomic.Uint32
	// Slot tells apart the submissions that a [Concurrent] device is executing: it is the lowest number that no other of
	// them has. It is 0 on any other device.
	Slot int
	// More is a hint that another submission is waiting for this one, so that the device had better stay awake.
	More bool
	// Recording is nil if the commands are known not to come again. If it is set, they may still come only once.
	Recording *Recording
}

// Command is a *[Fill], a *[Copy], a *[Dispatch] or a *[Barrier]. Any later kind will go only to devices that ask for it.
type Command interface{ command() }

// Range is bytes in host memory or in an [Allocator]'s memory. Core has checked its bounds.
type Range struct {
	// Host is the bytes themselves, if Memory is nil. Those of a constant are mapped read-only.
	Host []byte
	// Memory and Offset locate the bytes in private memory.
	Memory Memory
	Offset int64
	// Length is the size in either case. Only a dispatch's binding can be empty.
	Length int64
}

// Fill repeats the low PatternSize bytes of Pattern, which are 1, 2 or 4, over Target.
// Target's start and length are multiples of PatternSize.
type Fill struct {
	Target      Range
	Pattern     uint32
	PatternSize int
}

// Copy copies between two ranges of one length that do not overlap.
type Copy struct {
	Source, Target Range
}

// Dispatch runs an export once for each workgroup of a grid.
// The grid is within the device's limits and not empty; that of an indirect dispatch has already been read.
type Dispatch struct {
	// Executable came from this device's LoadExecutable, and Export is an index into its exports.
	Executable Executable
	Export     int
	Grid       [3]uint32
	Constants  []uint32
	Bindings   []Range
}

// Barrier makes every later command see the effects of every earlier one. A device that runs in order can ignore it.
type Barrier struct{}

func (*Fill) command()     {}
func (*Copy) command()     {}
func (*Dispatch) command() {}
func (*Barrier) command()  {}

// RunOnHost performs a fill whose target is in host memory.
func (f *Fill) RunOnHost() {
	if f == nil || len(f.Target.Host) == 0 {
		return
	}
	target := f.Target.Host
	if f.Pattern == 0 {
		clear(target)
		return
	}
	for i := range f.PatternSize {
		target[i] = byte(f.Pattern >> (8 * i))
	}
	const cached = 16 << 10 // Copying from a start that stays in the cache is faster than doubling all the way.
	for done := f.PatternSize; done < len(target); {
		done += copy(target[done:], target[:min(done, cached)])
	}
}

// RunOnHost performs a copy whose ranges are both in host memory.
func (c *Copy) RunOnHost() {
	if c == nil {
		return
	}
	copy(c.Target.Host, c.Source.Host)
}
