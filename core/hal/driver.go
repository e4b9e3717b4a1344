// Package hal is the contract between ireerun and a driver.
//
// Core owns semaphores, ordering, validation and lifetimes. A driver is given checked work that is ready to run, and
// reports that it is done or why not. It implements [Driver], [Device] and [Executable]; every other interface here is
// optional. Structs may gain fields, so build them with field names.
package hal

import (
	"context"

	"github.com/hashicorp/go-hclog"
)

// Driver opens devices of one kind. Each open device has a process of its own.
type Driver interface {
	// Info describes the driver. It must be quick, touch no hardware and print nothing.
	Info() DriverInfo
	// Devices lists what Open could open, the default first. If there is nothing, its error says why and what to do.
	Devices(ctx context.Context, settings Settings) ([]Listing, error)
	// Open opens the device that settings.Path names, or the default one if that is empty.
	Open(ctx context.Context, settings Settings) (Device, error)
}

// DriverInfo is what a driver says of itself before any device is open.
type DriverInfo struct {
	// Name selects the driver, as in --device=NAME: lower-case letters, digits and hyphens.
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Summary string `json:"summary,omitempty"`
	// Options are the settings that the driver takes. Core checks and documents them.
	Options []Option `json:"options,omitempty"`
	// Kernels is set by a microkernel provider alone: the functions that VMVX executables may import, and those that
	// take over the dispatches which native executables offer.
	Kernels []Kernel `json:"kernels,omitempty"`
}

// Listing is one device that a driver could open.
type Listing struct {
	// Path is what follows "NAME://" in a device's URI. It may be empty if the driver has one device.
	Path string `json:"path"`
	Name string `json:"name"`
}

// Settings is what a device is opened with.
type Settings struct {
	Path string
	// Options has a checked value for every option that the driver declares.
	Options Options
	// Logger writes to the host's log.
	Logger hclog.Logger
	// Lanes are the breadcrumbs of up to [MaxLanes] threads. They stay valid until the device is closed.
	Lanes []Lane
	// Sandboxed means that the process will be confined once Open has returned. See [Confinable].
	Sandboxed bool
	// ZeroMemory asks the device to keep nothing of one submission's data for a later one, as in stacks or scratch memory.
	// Core clears the memory of tensors itself.
	ZeroMemory bool
}

// Device runs work. Unless it is [Concurrent], Execute is never called twice at once, and always on the same operating
// system thread.
// The other methods, and those of its executables and memory, may be called on any thread, also during an Execute.
type Device interface {
	Info() DeviceInfo
	// LoadExecutable prepares code in one of the device's formats. The source's slices last only for the call.
	LoadExecutable(ctx context.Context, source Source) (Executable, error)
	// Execute runs the commands and returns when all their effects are complete, or none is still under way.
	// The submission is reused afterwards, so keep no part of it. Wrap an error in a [CommandError] to say where it
	// arose. An error with the code [DeviceLost] makes core end the process and start a fresh one.
	Execute(work *Submission) error
	// Close is called last, after every executable and memory has been closed.
	Close() error
}

// DeviceInfo is what an open device can do. It must not change.
type DeviceInfo struct {
	// Name is for people: "AMD Instinct MI300X".
	Name string `json:"name"`
	// Architecture is the instruction set or chip: "x86_64", "gfx942".
	Architecture string `json:"architecture,omitempty"`
	// IDs are matched against the pattern by which a module asks for its device, such as "local*" or "hip".
	IDs []string `json:"ids"`
	// Formats are the executable formats that LoadExecutable takes.
	Formats []string `json:"formats"`
	// Queries answers a module's hal.device.query, by category and then key. Core answers ids, formats and concurrency.
	Queries map[string]map[string]int64 `json:"queries,omitempty"`
	// Concurrency is how many workgroups run at once. Zero means unknown, and counts as one.
	Concurrency int `json:"concurrency,omitempty"`
	// MemoryBytes is the size of an [Allocator]'s memory, and its default limit. Zero means unknown.
	MemoryBytes int64  `json:"memory_bytes,omitempty"`
	Limits      Limits `json:"limits"`
}

// Limits bounds a dispatch. Core refuses one that passes a limit before the device sees it. Zero means no limit.
type Limits struct {
	// Grid is the most workgroups along X, Y and Z.
	Grid [3]uint32 `json:"grid"`
	// GridThreads is the most threads along X, Y and Z: workgroups times the export's block size.
	GridThreads [3]uint64 `json:"grid_threads"`
	// Block is the largest workgroup along X, Y and Z, and BlockThreads the most threads in one.
	Block        [3]uint32 `json:"block"`
	BlockThreads uint32    `json:"block_threads"`
	// SharedMemory is the most scratch bytes for one workgroup.
	SharedMemory int64 `json:"shared_memory"`
	Bindings     int   `json:"bindings"`
	Constants    int   `json:"constants"`
	// BindingAlignment is what the offset of a binding in an [Allocator]'s memory must be a multiple of, up to 256.
	BindingAlignment int64 `json:"binding_alignment,omitempty"`
}

// Source is an executable as the compiler wrote it.
type Source struct {
	Format string
	// Data is untrusted and has no particular alignment.
	Data []byte
	// Constants are the values of the executable's own constants, as opposed to those of a dispatch.
	Constants []uint32
}

// Executable is loaded code. It is closed only after all work that uses it has ended.
type Executable interface {
	Info() ExecutableInfo
	Close() error
}

// ExecutableInfo describes loaded code.
type ExecutableInfo struct {
	Name string `json:"name,omitempty"`
	// Exports are in the compiler's order, since older modules dispatch by position.
	Exports []Export `json:"exports"`
}

// Export is one entry point.
type Export struct {
	// Name is what a module looks the export up by. If none matches exactly, core compares again with every character
	// other than a letter or a digit taken as an underscore.
	Name string `json:"name,omitempty"`
	// Bindings and Constants are how many the export reads. Core refuses a dispatch that has fewer.
	Bindings  int `json:"bindings,omitempty"`
	Constants int `json:"constants,omitempty"`
	// Block is the size of a workgroup in threads, and SharedMemory its scratch bytes.
	Block        [3]uint32 `json:"block"`
	SharedMemory int64     `json:"shared_memory,omitempty"`
	// TakenOver means that the export is offered, and that a kernel of the plugin's runs in place of its code.
	TakenOver bool `json:"taken_over,omitempty"`
}

// Allocator is a [Device] with memory that the host cannot map. Core asks for large blocks, and divides and pools them
// itself. Every binding of a dispatch is then in such memory, and only fills and copies see host memory.
// Without it, a device works on host memory that core provides.
type Allocator interface {
	// Allocate returns size bytes, aligned to 256 and with any content, or an error with the code [ResourceExhausted].
	Allocate(size int64) (Memory, error)
}

// Importer is an [Allocator] that can also use the host's memory as its own, as an integrated GPU can. The host then
// reads and writes tensors in place, with no copy. A module's constants still come from Allocate.
type Importer interface {
	Allocator
	// ImportAlignment returns what a block's address and length must be multiples of, or 0 if this device cannot import.
	// It must not change. Core imports nothing if it is more than the size of a page.
	ImportAlignment() int64
	// Import returns memory whose bytes are those of block. What a submission writes there must be visible to the host
	// once it is complete. The memory is closed before block is unmapped.
	Import(block []byte) (Memory, error)
}

// Memory is a block from an [Allocator]. It is closed only after all work that uses it has ended.
type Memory interface {
	Close() error
}

// Concurrent is a [Device] that can execute several submissions at once, so that a short one need not wait for a long one.
//
// Execute is then called on several threads, for submissions that do not depend on each other. Each has a
// [Submission.Slot] and a cancel word of its own. For a crash to be blamed on the right one, a thread that leaves
// breadcrumbs must set [Lane.Slot] too.
type Concurrent interface {
	// MaxSubmissions returns how many calls of Execute may be under way at once. Core may use fewer.
	MaxSubmissions() int
}

// Pinner is a [Device] that wants to know of writable host memory before copies use it, for instance to page-lock it.
type Pinner interface {
	// Pin prepares block. The result is closed before block is unmapped; it may be nil.
	Pin(block []byte) (Memory, error)
}
