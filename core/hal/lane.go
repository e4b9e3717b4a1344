package hal

// MaxLanes is how many threads of a device can leave breadcrumbs.
const MaxLanes = 256

// Lane is one thread's breadcrumb. It lies in memory that outlives the process, so that after a crash or a timeout core
// can say which dispatch and workgroup the thread was in. Using lanes is optional. Only its own thread writes a lane.
//
// The layout is fixed at 128 bytes, for native code. The first 32 are those of a CPU kernel's workgroup state.
type Lane struct {
	// Workgroup is the one being run, if HasWorkgroup is non-zero.
	Workgroup [3]uint32
	// Scratch is for the driver's own use.
	Scratch [5]uint32
	// Command is 1 plus the index in [Submission.Commands] of the command being run, or 0 while idle.
	Command      uint32
	HasWorkgroup uint32
	// StackLow and StackHigh bound the usable stack on which the thread runs kernels, or are 0. They let core tell
	// which lane faulted, and whether by overflowing its stack.
	StackLow, StackHigh uint64
	// Slot is that of the [Submission] that Command is in. Only a [Concurrent] device needs to set it.
	Slot uint32
	// StackGuard is how many bytes below StackLow are inaccessible, or 0 if that is not known. A fault further down
	// may be another thread's, so it is no proof against this one.
	StackGuard uint32
	_          [64]byte
}
