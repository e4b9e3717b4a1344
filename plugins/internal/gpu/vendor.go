// Package gpu drives a GPU through the calls that the CUDA driver API and HIP have in common.
//
// A [Vendor] holds what differs between the two, nearly all of it as data. An open device has one stream, so commands
// run in order and barriers cost nothing.
package gpu

// Vendor describes one GPU library. It is a [hal.Driver].
type Vendor struct {
	// Name is that of the driver, and the id by which a module asks for it. Maker is for messages: "AMD".
	Name, Maker string
	// Format is the executable format, and Magic the identifier of its FlatBuffer.
	Format, Magic string
	// TargetFlag is the compiler's flag that chooses the chip.
	TargetFlag string

	// Libraries are the library's file names, best first. Folders are tried after the system's own search.
	Libraries, Folders []string
	// Install says how to get the library, and NoGPU what to check when it finds no GPU.
	Install, NoGPU string
	// Masks are the environment variables that hide GPUs from the library.
	Masks []string
	// DeviceFiles are patterns for those that the library opens, and InfoFolders are where it reads of the GPUs.
	DeviceFiles, InfoFolders []string

	// Symbols names the function for each call. An empty name is for a call that the vendor does not need.
	Symbols    [Calls]string
	Attributes Attributes
	// GridThreads is the most threads along an axis of a grid, or 0 for no limit.
	GridThreads uint64
	// Sticky lists the results after which a process can do no more with its GPU.
	Sticky []Result
	// Hints say what to do about a result.
	Hints map[Result]string
	// ResultText returns the name and description of a result, or empty strings if the library does not know it.
	ResultText func(library *Library, result Result) (name, text string)

	// Identify describes a device's chip.
	Identify func(library *Library, device uintptr) (Chip, error)
	// ImageChip returns the chip that an image was compiled for, or "" if it does not tell.
	ImageChip func(image []byte) string
	// Excludes reports whether code compiled for one chip is certain not to run on another.
	Excludes func(compiledFor, device string) bool
}

// Chip is a device's instruction set.
type Chip struct {
	// Name is as the compiler's TargetFlag takes it, or empty if it is not known.
	Name    string
	Queries map[string]map[string]int64
}

// Attributes are the numbers by which [DeviceGetAttribute] is asked.
type Attributes struct {
	Grid, Block                                 [3]uintptr
	BlockThreads, SharedMemory, Multiprocessors uintptr
}

// Call is a function of the library. Each returns a [Result], unless its comment says otherwise.
type Call int

// The calls, with their arguments.
const (
	Init                Call = iota // flags
	GetErrorName                    // as [Vendor.ResultText] knows
	GetErrorString                  // the same
	DeviceGetCount                  // *count
	DeviceGet                       // *device, index
	DeviceGetName                   // *text, size, device
	DeviceGetUUID                   // *uuid, device; a library may lack it
	DeviceGetAttribute              // *value, attribute, device
	DeviceGetProperties             // as [Vendor.Identify] knows; a library may lack it
	DeviceTotalMem                  // *bytes, device
	ContextRetain                   // *context, device; without it, a device is its own context
	ContextRelease                  // device
	ContextSetCurrent               // context
	StreamCreate                    // *stream, flags
	StreamSynchronize               // stream
	StreamDestroy                   // stream
	EventCreate                     // *event, flags
	EventRecord                     // event, stream
	EventQuery                      // event
	EventSynchronize                // event
	EventDestroy                    // event
	MemGetInfo                      // *free, *total
	MemAlloc                        // *address, bytes
	MemFree                         // address
	HostRegister                    // host, bytes, flags
	HostUnregister                  // host
	CopyHostToDevice                // target, source, bytes, stream
	CopyDeviceToHost                // the same
	CopyDeviceToDevice              // the same
	Fill8                           // target, value, count, stream
	Fill16                          // the same
	Fill32                          // the same
	ModuleLoad                      // *module, image, count, options, values
	ModuleGetFunction               // *function, module, name
	ModuleUnload                    // module
	FuncGetAttribute                // *value, attribute, function
	FuncSetAttribute                // function, attribute, value
	LaunchKernel                    // function, grid x y z, block x y z, shared bytes, stream, parameters, extra
	Calls                           // How many there are.
)

// Result is what a call returns.
type Result int32

// The results that have one number in both libraries.
const (
	Success           Result = 0
	InvalidValue      Result = 1
	OutOfMemory       Result = 2
	NoDevice          Result = 100
	InvalidDevice     Result = 101
	InvalidImage      Result = 200
	NoBinaryForGPU    Result = 209
	InvalidKernelFile Result = 218
	OperatingSystem   Result = 304
	NotFound          Result = 500
	NotReady          Result = 600
	AlreadyRegistered Result = 712
	NotPermitted      Result = 800 // HIP does not use this one.
	NotSupported      Result = 801
	Unknown           Result = 999
)

// Flags, attributes and sizes that have one value in both libraries.
const (
	StreamNonBlocking    = 1
	EventBlockingSync    = 1
	EventDisableTiming   = 2
	HostRegisterPortable = 1
	JITErrorLog          = 5
	JITErrorLogBytes     = 6
	FuncStaticShared     = 1
	FuncMaxDynamicShared = 8
	UUIDBytes            = 16
)
