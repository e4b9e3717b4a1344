package loader

import (
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
)

// stream is what the calls for one [hal.Submission.Slot] reuse, so that a warm one allocates nothing.
// Those calls never overlap.
type stream struct {
	// ring has the submissions that are started and not finished: so many, from oldest on.
	ring    [streamDepth]submission
	oldest  int
	started int
	failure cError
	args    [3]uintptr
}

// next returns room for a submission behind those that are started.
func (s *stream) next() *submission { return &s.ring[(s.oldest+s.started)%streamDepth] }

// call calls execute, start or finish, and returns its code.
func (s *stream) call(function dylib.Function, d *device, work *submission) uint32 {
	s.failure = cError{size: sizeOf[cError]()}
	s.args = [...]uintptr{d.table.handle, addressOf(&work.header), addressOf(&s.failure)}
	return uint32(function.CallWith(s.args[:]))
}

func (d *device) Execute(work *hal.Submission) error {
	s := &d.streams[work.Slot]
	encoded := s.next()
	encoded.encode(work, d)
	defer encoded.end()
	code := s.call(d.table.execute, d, encoded)
	return s.failure.resultOfWork("execute", code, work)
}

// queues makes a device [hal.Asynchronous].
type queues struct{ owner *device }

func (q queues) Start(work *hal.Submission) (started bool, err error) {
	s := &q.owner.streams[work.Slot]
	if s.started == streamDepth {
		return false, nil // The header promises no more, even if a later core would start them.
	}
	encoded := s.next()
	encoded.encode(work, q.owner)
	code := s.call(q.owner.table.start, q.owner, encoded)
	if code == codeOK {
		s.started++
		return true, nil
	}
	encoded.end()
	if code == codeDeclined {
		return false, nil
	}
	return false, s.failure.resultOfWork("start", code, work)
}

func (q queues) Finish(work *hal.Submission) error {
	s := &q.owner.streams[work.Slot]
	encoded := &s.ring[s.oldest]
	defer encoded.end()
	code := s.call(q.owner.table.finish, q.owner, encoded)
	s.oldest = (s.oldest + 1) % streamDepth
	s.started--
	return s.failure.resultOfWork("finish", code, work)
}
