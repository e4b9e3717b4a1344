package gpu

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/ireerun/ireerun/core/hal"
)

// Execute implements [hal.Device].
func (d *device) Execute(work *hal.Submission) error {
	s := &d.streams[work.Slot]
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := s.makeCurrent(); err != nil {
		return err
	}
	d.submissions.Add(1)
	defer s.endSubmission()
	for i, command := range work.Commands {
		if work.Cancel.Load() != 0 {
			break
		}
		if isBarrier(command) {
			continue
		}
		s.turnTo(i)
		if err := s.queue(i, command); err != nil {
			return s.fail(err, false)
		}
		if err := s.pace(); err != nil {
			return s.fail(err, true)
		}
	}
	s.markLastDispatch()
	if err := s.wait(); err != nil {
		return s.fail(err, true)
	}
	return nil
}

func isBarrier(command hal.Command) bool {
	_, ok := command.(*hal.Barrier)
	return ok
}

// turnTo notes which command is being queued.
func (s *stream) turnTo(command int) {
	s.command = command
	s.lane.Command = uint32(command) + 1
}

// markLastDispatch comes before a wait. On AMD a kernel's fault aborts the process, most likely during that wait.
func (s *stream) markLastDispatch() {
	if s.dispatches > 0 {
		s.lane.Command = uint32(s.lastDispatch) + 1
	}
}

// endSubmission follows a submission of which nothing is under way any more.
func (s *stream) endSubmission() {
	s.becomeIdle()
	s.lane.Command = 0
	s.device.submissions.Add(-1)
}

// fail ends a submission after a command, or the wait for it, has failed. A kernel's fault is reported by
// whichever call comes after it, on any stream, so then the blame goes to the dispatches in flight.
func (s *stream) fail(err error, waiting bool) error {
	before := s.progress
	ofOthers := int(s.device.dispatches.Load()) - before.dispatches
	err = s.drain(s.device.withFreeMemory(err))
	command := before.command
	mayBeAKernel := waiting || errors.Is(err, hal.DeviceLost)
	if !mayBeAKernel {
		return &hal.CommandError{Command: command, Err: err}
	}
	if before.dispatches > 0 {
		command = before.lastDispatch
	}
	if before.dispatches > 1 {
		err = fmt.Errorf("%w; %d dispatches were in flight, of which this is the last", err, before.dispatches)
	}
	if ofOthers > 0 {
		err = fmt.Errorf("%w; the cause may be a dispatch of another submission, since the GPU had %d", err, ofOthers)
	}
	if before.dispatches > 1 || ofOthers > 0 {
		err = fmt.Errorf("%w; the device option %s = true tells them apart", err, synchronousOption)
	}
	return &hal.CommandError{Command: command, Err: err}
}
