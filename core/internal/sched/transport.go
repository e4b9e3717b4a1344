package sched

import "time"

// Transport is a queue's way to its plugin. It never calls the scheduler, and only the methods for waiting wait for
// the plugin. Receive runs with the domain locked, and makes one fstat for each mapped file of a completed submission.
type Transport interface {
	// Send passes on a submission, which lasts only for the call.
	Send(s *Submission) error
	// Cancel asks the plugin to give up a submission.
	Cancel(id uint64)
	// Receive appends the completions that have come. Each is for a submission in flight.
	Receive(into []Completion) []Completion

	// HasNews reports whether Receive might find anything.
	HasNews() bool
	// Spin polls ready for a moment, if that has been paying, and reports whether it came true.
	// One goroutine calls it at a time.
	Spin(ready func() bool) bool
	// Yield offers this thread's core to the plugin, if that has been paying.
	Yield()
	// Sleep blocks the thread until there is news, or for at most limit.
	Sleep(limit time.Duration)
	// Doze blocks the thread for limit, without having the plugin wake it. After Alert, news ends it too.
	Doze(limit time.Duration)
	Alert()
	// Broken reports whether nothing more will ever be received.
	Broken() bool

	// Running appends the submissions that the plugin says it is executing.
	Running(into []uint64) []uint64
	// Crowding returns how many submissions are executing for each core of the device, and at least 1.
	Crowding() float64
	// Describe says what the plugin is doing for a submission, as a clause that starts with the device.
	Describe(id uint64) string
	// Frozen reports whether the process has been stopped.
	Frozen() bool
	// Kill ends a plugin because a cancelled submission does not end.
	Kill(id uint64)
}

// Submission is work on its way to a plugin.
type Submission struct {
	// ID is greater than any before it, and differs modulo the queue's window from that of every submission in flight.
	ID   uint64
	Call *Call
	Work Work
	// After lists submissions in flight that must succeed first. If one does not, this one is skipped.
	After []uint64
	// Behind is a submission in flight that must end first, however it ends, or 0.
	Behind uint64
}

// Completion is the end of a submission.
type Completion struct {
	ID  uint64
	Err error
}
