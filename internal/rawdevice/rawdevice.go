// Package rawdevice lets the conformance suite give a device commands directly, with no module, and without core
// exporting a way to. Errors have the form that core's public API gives them.
// The server asks it whether a device has memory of its own.
package rawdevice

import (
	"context"

	"github.com/ireerun/ireerun/core/hal"
)

// Opener is core's side of a device.
type Opener interface {
	Open(ctx context.Context) (Session, error)
}

// Handle is what a core.Device embeds. It has nothing exported, so only [Open] can use it.
type Handle struct{ opener Opener }

// NewHandle returns the handle of a device.
func NewHandle(opener Opener) Handle { return Handle{opener} }

func (h Handle) handle() Handle { return h }

// Device is a *core.Device.
type Device interface{ handle() Handle }

// Open returns the current process of a device, and starts it if need be.
func Open(ctx context.Context, device Device) (Session, error) {
	return device.handle().opener.Open(ctx)
}

// Session is one process of a device. Close each thing that it returns exactly once; queued work holds what it uses.
type Session interface {
	// PrivateMemory reports whether the device is a [hal.Allocator].
	PrivateMemory() bool
	// Streams returns how many a [hal.Asynchronous] device has, or 0 for another.
	Streams() int
	Allocate(ctx context.Context, size int64) (Buffer, error)
	Load(ctx context.Context, source hal.Source) (Executable, error)
	Record(commands []Command) (Recording, error)
}

// Buffer is device memory. Read and Write move the whole of it.
type Buffer interface {
	Read(ctx context.Context, data []byte) error
	Write(ctx context.Context, data []byte) error
	Close()
}

// Executable is loaded code.
type Executable interface {
	Info() hal.ExecutableInfo
	Close()
}

// Recording is commands that can be submitted any number of times.
type Recording interface {
	// Submit queues the commands behind after, which may be nil, with table in their slots. The context governs the work.
	Submit(ctx context.Context, after Work, table []Buffer) (Work, error)
	Close()
}

// Work is a submission.
type Work interface {
	Wait(ctx context.Context) error
}

// Op is a kind of command.
type Op int

// The kinds of command, each with what its Ranges are.
const (
	Barrier          Op = iota // None.
	Fill                       // The target.
	Update                     // The target.
	Copy                       // The source, then the target.
	Dispatch                   // The bindings.
	DispatchIndirect           // The bindings, then the grid.
)

// Command is one step of a recording.
type Command struct {
	Op     Op
	Ranges []Range
	// Data is the pattern of a fill, or the bytes of an update.
	Data []byte
	// The rest is for a dispatch.
	Executable Executable
	Export     string
	Grid       [3]uint32
	Constants  []uint32
}

// Range is bytes of a buffer or, if that is nil, of the one in a slot.
type Range struct {
	Buffer         Buffer
	Slot           int
	Offset, Length int64
}
