package hal

import "io"

// StreamDepth is the most submissions that are started on one stream and not yet finished.
const StreamDepth = 4

// Asynchronous is a [Device] with queues of its own, which can take the next submission before the last has finished.
//
// Each [Submission.Slot] is a stream, and MaxSubmissions is how many there are. Core puts independent submissions on
// different streams, so that copies overlap kernels, and a chain of dependent ones on one, so that the device does not
// idle between them. The calls for one stream never overlap, and Execute is called only on a stream that is empty.
//
// A fault may be reported for any started submission, so core blames nobody for it if those are of several callers.
type Asynchronous interface {
	Concurrent
	// Start queues the commands behind those that are already on the stream, as if after a [Barrier]. It never waits
	// for the device. The submission stays as it is until its Finish has returned.
	//
	// It may decline, for instance commands that need a wait, or so many that cancelling them would take long.
	// It then queues nothing, and core passes them to Execute once the stream is empty.
	//
	// With an error no Finish follows, so none of these commands may still be under way.
	Start(work *Submission) (started bool, err error)
	// Finish is given the stream's oldest submission, and returns as Execute does. If it fails, those behind it may
	// still run. Core finishes each of them too, and discards their results.
	Finish(work *Submission) error
}

// Recording stands for commands that may be submitted again, so that a device can keep what it has made of them.
//
// They then come with the same Recording, and differ at most in their ranges and grids. Only one submission has it at a
// time.
type Recording struct {
	// Kept is the device's own. Core closes it once the commands will not come again, and always before the device.
	// The memory and executables that they named may have been closed by then.
	Kept io.Closer
}
