package hal

// Confinable is a [Driver] whose devices can be opened in a sandbox. One that is not cannot be.
//
// Open runs unconfined, and must run no code that a module could have brought. From then on the process can compute,
// map memory, start threads, print, and do what its [Needs] add. docs/security.md has the details.
type Confinable interface {
	// Needs is called before Open, with the same path and options.
	Needs(settings Settings) Needs
}

// Needs is what a confined driver must still be able to do. A module's native kernels can do all of it too.
// A path stands for a file, or for all that is under a folder. Paths that do not exist are passed over.
type Needs struct {
	// Libraries can be read, but only while LoadExecutable runs.
	Libraries []string
	// Read can be read at any time, and Write also written. Either lets the process learn whether any path exists.
	Read, Write []string
	// Calls are further system calls, by Linux's names. They are allowed with nearly any arguments.
	Calls []string
	// StackSize is the bytes of stack that the device maps for each thread that runs kernels.
	StackSize int64
	// Memory is added to the bytes that the process may hold beside the memory that core gives it.
	Memory int64
}
