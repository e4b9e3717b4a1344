package gpu

import (
	"runtime"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
)

// flight is a submission that is started and not yet finished.
type flight struct {
	progress
	// event is recorded behind its last operation. It stays with this place in the ring.
	event uintptr
	// err is why its commands or its event could not all be queued.
	err error
}

// flights is a ring of a stream's started submissions.
type flights struct {
	ring          [hal.StreamDepth]flight
	oldest, count int
}

// at returns a submission by its place, which counts from the oldest.
func (f *flights) at(place int) *flight { return &f.ring[(f.oldest+place)%len(f.ring)] }

// MaxSubmissions implements [hal.Concurrent].
func (d *device) MaxSubmissions() int { return len(d.streams) }

// Start implements [hal.Asynchronous]. If a command cannot be queued, those before it are under way, so the error is
// kept for Finish, which may wait for them.
func (d *device) Start(work *hal.Submission) (bool, error) {
	s := &d.streams[work.Slot]
	if !s.canStart(work.Commands) {
		return false, nil
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := s.makeCurrent(); err != nil {
		return false, err
	}
	d.submissions.Add(1)
	f := s.flights.at(s.flights.count)
	s.flights.count++
	f.err = s.queueAll(work, f.event)
	f.progress = s.progress
	s.progress = progress{}
	s.lane.Command = 0
	return true, nil
}

// canStart holds a stream to the two windows that Execute would keep in flight.
func (s *stream) canStart(commands []hal.Command) bool {
	if s.synchronous || s.flights.count == len(s.flights.ring) {
		return false
	}
	operations := 0
	for place := range s.flights.count {
		earlier := s.flights.at(place)
		if earlier.err != nil { // Kernels would run on what it did not write.
			return false
		}
		operations += earlier.queued
	}
	for _, command := range commands {
		if !isBarrier(command) {
			operations++
		}
	}
	return operations <= 2*window && !slices.ContainsFunc(commands, s.mayWait)
}

// queueAll queues commands that need no wait, and then an event unless there were none.
func (s *stream) queueAll(work *hal.Submission, event uintptr) error {
	for i, command := range work.Commands {
		if work.Cancel.Load() != 0 {
			break
		}
		if isBarrier(command) {
			continue
		}
		s.turnTo(i)
		if err := s.queue(i, command); err != nil {
			return err
		}
	}
	if s.idle() {
		return nil
	}
	return s.do(s.symbols.EventRecord, event, s.handle)
}

// Finish implements [hal.Asynchronous].
func (d *device) Finish(work *hal.Submission) error {
	s := &d.streams[work.Slot]
	f := *s.flights.at(0)
	s.flights.oldest = (s.flights.oldest + 1) % len(s.flights.ring)
	s.flights.count--
	s.progress = f.progress
	defer s.endSubmission()
	if s.idle() && f.err == nil {
		return nil
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := s.makeCurrent(); err != nil {
		return hal.Errorf(hal.DeviceLost, "the GPU's work cannot be waited for: %w", err)
	}
	s.markLastDispatch()
	if f.err != nil {
		return s.fail(f.err, false)
	}
	if err := s.await(f.event); err != nil {
		return s.fail(err, true)
	}
	return nil
}
