package hal

// VMVXFormat is the executable format that microkernel providers run.
//
// A provider is a [Driver] whose [DriverInfo] lists Kernels. Core opens it beside a device that works on host memory,
// with the option "workers" set to that device's concurrency, and gives it the submissions that use its executables.
// A provider is given several submissions at once only if that device is [Concurrent] too.
const VMVXFormat = "vmvx-bytecode-fb"

// Kernel is a function that a provider has.
type Kernel struct {
	// Name is a VMVX import's whole name: "vmvx.mmt4d". A kernel that takes over the exports which a native executable
	// offers under NAME is listed as "offer_NAME", with no signature.
	Name string `json:"name"`
	// Signature is in the VM's notation: "0rIIIrIIIII_v".
	Signature string `json:"signature"`
}

// KernelCaller is a provider's [Device] that also serves the kernels which a module's host code imports.
type KernelCaller interface {
	// CallKernel runs one kernel, with an argument for each in its signature, and returns the bits of its results.
	// A kernel that takes no buffer must always give the same results for the same arguments, since core keeps them.
	CallKernel(name string, args []KernelArgument) ([]uint64, error)
}

// KernelArgument is a number's bits, or a buffer that the kernel may change in place.
type KernelArgument struct {
	Bits   uint64
	Buffer []byte
}
