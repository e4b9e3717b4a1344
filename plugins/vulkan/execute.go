package vulkan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
)

// A batch has at most so many commands, apart from barriers, and Execute has at most two batches in flight. That keeps
// the device busy, and bounds what runs on after a cancellation. The slower the device, the fewer it gets.
const (
	discreteWindow   = 64
	integratedWindow = 16
	softwareWindow   = 2
)

// MaxSubmissions implements [hal.Concurrent].
func (d *device) MaxSubmissions() int { return len(d.streams) }

// Start implements [hal.Asynchronous]. It takes what fits in one batch.
func (d *device) Start(work *hal.Submission) (started bool, err error) {
	s := d.streams[work.Slot]
	start, end := s.nextRun(work.Commands, 0)
	if s.synchronous || start == end || end < len(work.Commands) {
		return false, nil
	}
	s.lane.Command = 0 // It would be taken for a command of this submission.
	if err := s.submitRun(work, start, end); err != nil {
		s.noteDispatch()
		return false, err
	}
	return true, nil
}

// Finish implements [hal.Asynchronous].
func (d *device) Finish(work *hal.Submission) error { return d.streams[work.Slot].awaitOldest() }

// Execute implements [hal.Device].
func (d *device) Execute(work *hal.Submission) error {
	s := d.streams[work.Slot]
	err := s.play(work)
	if errors.Is(err, hal.DeviceLost) {
		s.abandon()
		return err
	}
	drainErr := s.drain()
	if err != nil && drainErr != nil {
		return hal.Errorf(hal.DeviceLost, "%w; after that, %s", err, drainErr.Error())
	}
	return errors.Join(err, drainErr)
}

// play may leave batches in flight.
func (s *stream) play(work *hal.Submission) error {
	for next := 0; work.Cancel.Load() == 0; {
		start, end := s.nextRun(work.Commands, next)
		if start == len(work.Commands) {
			return nil
		}
		if start == end {
			if err := s.transferWithHost(work, start); err != nil {
				return err
			}
			next = start + 1
			continue
		}
		if err := s.submitRun(work, start, end); err != nil {
			return err
		}
		if s.synchronous || len(s.flights) > 1 {
			if err := s.awaitOldest(); err != nil {
				return err
			}
		}
		next = end
	}
	return nil
}

// nextRun returns the commands for the next batch, from the first that is no barrier. They are none if that one needs
// the host.
func (s *stream) nextRun(commands []hal.Command, from int) (start, end int) {
	start = from
	for start < len(commands) && isBarrier(commands[start]) {
		start++
	}
	count := 0
	for end = start; end < len(commands); end++ {
		if isBarrier(commands[end]) {
			continue
		}
		if count == s.window || !s.device.inBatch(commands[end]) {
			break
		}
		count++
	}
	return start, end
}

// submitRun queues commands[start:end], in the batch that was recorded for them if there is one.
func (s *stream) submitRun(work *hal.Submission, start, end int) error {
	d := s.device
	s.key = s.key[:0]
	for _, command := range work.Commands[start:end] {
		s.key = d.appendKey(s.key, command)
	}
	b, err := s.batchFor(work.Recording, start)
	if err != nil {
		return fmt.Errorf("making a command buffer: %w", d.withMemoryState(err))
	}
	f := flight{batch: b, kept: work.Recording != nil}
	if !slices.Equal(b.key, s.key) {
		if err := b.record(work.Commands, start, end); err != nil {
			s.release(f)
			return err
		}
		b.key = append(b.key, s.key...)
	}
	for _, u := range b.uploads {
		copy(u.place.bytes(), work.Commands[u.command].(*hal.Copy).Source.Host)
	}
	return s.submit(f)
}

func (s *stream) batchFor(recording *hal.Recording, start int) (*batch, error) {
	pool := &s.device.batches
	if recording == nil {
		return pool.take()
	}
	if recording.Kept == nil {
		recording.Kept = &keptBatches{pool: pool, byStart: map[int][]*batch{}}
	}
	return recording.Kept.(*keptBatches).take(start, s.key)
}
