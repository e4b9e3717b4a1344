//go:build ((linux || darwin) && (amd64 || arm64)) || (windows && amd64)

package native

// Supported is whether this platform runs kernels.
const Supported = true

// The addresses of the C functions that the assembly defines. They have the convention [Embedded].
var switchStackAddress, runWorkgroupsAddress, importThunkAddress, allocatorControlAddress uintptr

// Pause tells the processor that the caller is spinning.
func Pause()
