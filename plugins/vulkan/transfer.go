package vulkan

import (
	"errors"
	"fmt"

	"github.com/ireerun/ireerun/core/hal"
)

// This file has the fills and copies that involve host memory which the device cannot reach.

// stagingBytes is how much of a transfer moves at a time. The host copies one part while the device copies another.
const stagingBytes = 4 << 20

// transferWithHost runs such a command, after all earlier work. It may leave batches in flight.
func (s *stream) transferWithHost(work *hal.Submission, index int) error {
	if err := s.drain(); err != nil {
		return err
	}
	c, isCopy := work.Commands[index].(*hal.Copy)
	if !isCopy {
		work.Commands[index].(*hal.Fill).RunOnHost()
		return nil
	}
	source := hostBytes(&c.Source)
	target := hostBytes(&c.Target)
	var err error
	switch {
	case source != nil && target != nil:
		copy(target, source)
	case source != nil:
		err = s.upload(work, c.Target, source)
	default:
		err = s.download(work, target, c.Source)
	}
	if err != nil {
		return &hal.CommandError{Command: index, Err: fmt.Errorf("copying %s: %w", bytesText(c.Source.Length), err)}
	}
	return nil
}

// hostBytes returns a range's bytes, or nil if this process cannot reach them.
func hostBytes(r *hal.Range) []byte {
	if r.Memory == nil {
		return r.Host
	}
	if b := r.Memory.(*buffer); b.mapped != nil {
		return span{b, r.Offset, r.Length}.bytes()
	}
	return nil
}

func (s *stream) upload(work *hal.Submission, target hal.Range, source []byte) error {
	for part := 0; part*stagingBytes < len(source) && work.Cancel.Load() == 0; part++ {
		if len(s.flights) == len(s.staging) {
			if err := s.awaitOldest(); err != nil {
				return err
			}
		}
		staged, onDevice, err := s.stage(part, target)
		if err != nil {
			return err
		}
		copy(hostBytes(&staged), source[part*stagingBytes:])
		if err := s.submitCopy(onDevice, staged); err != nil {
			return err
		}
	}
	return s.endTransfer()
}

func (s *stream) download(work *hal.Submission, target []byte, source hal.Range) error {
	var previous []byte // The part that is on its way to a staging buffer.
	collect := func(part int) error {
		if err := s.awaitOldest(); err != nil {
			return err
		}
		copy(target[part*stagingBytes:], previous)
		return nil
	}
	part := 0
	for ; part*stagingBytes < len(target) && work.Cancel.Load() == 0; part++ {
		staged, onDevice, err := s.stage(part, source)
		if err == nil {
			err = s.submitCopy(staged, onDevice)
		}
		if err == nil && part > 0 {
			err = collect(part - 1)
		}
		if err != nil {
			return err
		}
		previous = hostBytes(&staged)
	}
	if part > 0 {
		if err := collect(part - 1); err != nil {
			return err
		}
	}
	return s.endTransfer()
}

// stage returns a part of a range in the device's memory, and the staging memory that it passes through.
func (s *stream) stage(part int, whole hal.Range) (staged, onDevice hal.Range, err error) {
	turn := part % len(s.staging)
	staging := &s.staging[turn]
	if *staging == nil {
		*staging, err = s.device.allocateMapped(stagingBytes)
		if err != nil {
			return staged, onDevice, err
		}
	}
	offset := int64(part) * stagingBytes
	length := min(whole.Length-offset, stagingBytes)
	s.stagedBytes[turn] = max(s.stagedBytes[turn], length)
	return hal.Range{Memory: *staging, Length: length}, hal.Range{Memory: whole.Memory, Offset: whole.Offset + offset, Length: length}, nil
}

func (s *stream) submitCopy(target, source hal.Range) error {
	err := s.submitRun(&hal.Submission{Commands: []hal.Command{&hal.Copy{Source: source, Target: target}}}, 0, 1)
	if inner, ok := errors.AsType[*hal.CommandError](err); ok {
		return inner.Err // Its index is not one of the submission's.
	}
	return err
}

// endTransfer leaves none of the data behind, if the device is to keep none.
func (s *stream) endTransfer() error {
	if !s.device.settings.ZeroMemory {
		return nil
	}
	if err := s.drain(); err != nil {
		return err
	}
	for turn, b := range s.staging {
		if b != nil {
			clear(b.mapped[:s.stagedBytes[turn]])
			s.stagedBytes[turn] = 0
		}
	}
	return nil
}
