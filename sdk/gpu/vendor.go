// Package gpu is a whole driver for a GPU whose library is shaped like the CUDA driver API, as HIP is.
//
// A [Vendor] holds what differs between such libraries, nearly all of it as data. Results, flags and a function's
// attributes must have CUDA's numbers, and executables the layout of IREE's for CUDA and HIP.
//
// Structs may gain fields, so build them with field names.
package gpu

import (
	"reflect"

	"github.com/ireerun/ireerun/core/hal"
)

// Vendor describes one GPU library. It is a [hal.Driver], and must not change once it is in use.
// A device's path is its index, or "GPU-" and its UUID.
type Vendor struct {
	// Name is that of the driver, and the id by which a module asks for it.
	Name string
	// Maker is for messages: "AMD".
	Maker string
	// Format is the executable format.
	Format string
	// Magic is the identifier of that format's FlatBuffer.
	Magic string

	// Libraries are the library's file names, best first.
	Libraries []string
	// Folders are tried after the system's own search.
	Folders []string
	// Install says how to get the library.
	Install string
	// NoGPU says what to check when the library finds no GPU.
	NoGPU string
	// Masks are the environment variables that hide GPUs from the library.
	Masks []string
	// DeviceFiles are patterns for the files that the library may write in a sandbox.
	DeviceFiles []string
	// InfoFolders are where it may read of the GPUs in a sandbox.
	InfoFolders []string

	Symbols    Symbols
	Attributes Attributes
	// GridThreads is the most threads along an axis of a grid, or 0 for no limit.
	GridThreads uint64
	// Sticky lists the results after which a process can do no more with its GPU.
	Sticky []Result
	// Hints say what to do about a result.
	Hints map[Result]string

	// Each function below may be nil.

	// ResultText returns the name and description of a result, or empty strings if the library does not know it.
	ResultText func(library *Library, result Result) (name, text string)
	// Identify describes a device's chip. If a call is not supported, the chip stays unknown and the device opens.
	Identify func(library *Library, device uintptr) (Chip, error)
	// ImageChip returns the chip that an image was compiled for, or "" if it does not tell. The image is untrusted.
	ImageChip func(image []byte) string
	// Excludes reports whether code compiled for one chip is certain not to run on another.
	Excludes func(compiledFor, device string) bool
}

// Result is what a function of the library returns. Zero is success.
type Result int32

// Chip is a device's instruction set.
type Chip struct {
	// Name is such as "gfx942" or "sm_90", or empty if it is not known.
	Name string
	// Queries become those of [hal.DeviceInfo].
	Queries map[string]map[string]int64
}

// Attributes are the numbers by which DeviceGetAttribute is asked for a device's limits. Each is needed, since 0 is
// a number like any other.
type Attributes struct {
	Grid            [3]uintptr
	Block           [3]uintptr
	BlockThreads    uintptr
	SharedMemory    uintptr
	Multiprocessors uintptr
}

// Symbols names the library's functions, each of which returns a [Result]. The comments give their arguments.
type Symbols struct {
	Init               string // flags
	DeviceGetCount     string // *count
	DeviceGet          string // *device, index
	DeviceGetName      string // *text, size, device
	DeviceGetUUID      string // *uuid, device; may be empty, and a library may lack it
	DeviceGetAttribute string // *value, attribute, device
	DeviceTotalMem     string // *bytes, device
	ContextRetain      string // *context, device; empty if a device is its own context
	ContextRelease     string // device; empty likewise
	ContextSetCurrent  string // context
	StreamCreate       string // *stream, flags
	StreamSynchronize  string // stream
	StreamDestroy      string // stream
	EventCreate        string // *event, flags
	EventRecord        string // event, stream
	EventQuery         string // event
	EventSynchronize   string // event
	EventDestroy       string // event
	MemGetInfo         string // *free, *total
	MemAlloc           string // *address, bytes
	MemFree            string // address
	HostRegister       string // host, bytes, flags
	HostUnregister     string // host
	CopyHostToDevice   string // target, source, bytes, stream
	CopyDeviceToHost   string // the same
	CopyDeviceToDevice string // the same
	Fill8              string // target, value, count, stream
	Fill16             string // the same
	Fill32             string // the same
	ModuleLoad         string // *module, image, count, options, values
	ModuleGetFunction  string // *function, module, name
	ModuleUnload       string // module
	FuncGetAttribute   string // *value, attribute, function
	FuncSetAttribute   string // function, attribute, value; empty if a kernel gets shared memory without asking
	LaunchKernel       string // function, grid x y z, block x y z, shared bytes, stream, parameters, extra
}

// optionalSymbols are the fields of [Symbols] that may be empty. Any field that is added later must be among them.
var optionalSymbols = map[string]bool{"DeviceGetUUID": true, "ContextRetain": true, "ContextRelease": true, "FuncSetAttribute": true}

// names returns the symbols that are given, or an error if one that is needed is not.
func (s Symbols) names() ([]string, error) {
	var names []string
	for field, value := range reflect.ValueOf(s).Fields() {
		if name := value.String(); name != "" {
			names = append(names, name)
		} else if !optionalSymbols[field.Name] {
			return nil, hal.Errorf(hal.InvalidArgument, "the driver's gpu.Vendor is incomplete; set its Symbols.%s", field.Name)
		}
	}
	return names, nil
}

// named reports whether the vendor says enough to describe itself and to search for its library.
func (v *Vendor) named() bool { return v != nil && v.Name != "" && len(v.Libraries) > 0 }
