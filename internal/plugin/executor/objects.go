package executor

import (
	"fmt"
	"io"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// segment is mapped host memory, private memory, or the error that kept it from being either.
type segment struct {
	host   []byte
	pin    hal.Memory
	memory hal.Memory
	err    error
}

func (s *segment) Close() (err error) {
	if s.memory != nil {
		return s.memory.Close()
	}
	if s.pin != nil {
		err = s.pin.Close()
	}
	shm.Unmap(s.host)
	return err
}

func (s *segment) slice(offset, length int64) hal.Range {
	if s.memory != nil {
		return hal.Range{Memory: s.memory, Offset: offset, Length: length}
	}
	return hal.Range{Host: s.host[offset : offset+length : offset+length], Length: length}
}

// adopt hands the executor an object that a control request made.
func (e *executor) adopt(id uint64, object io.Closer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.adopted[id] = object
}

// lookup keeps the lock off the path of a warm call.
func (e *executor) lookup(id uint64) io.Closer {
	if object, ok := e.objects[id]; ok {
		return object
	}
	e.collect()
	return e.objects[id]
}

func (e *executor) collect() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, object := range e.adopted {
		e.objects[id] = object
	}
	clear(e.adopted)
}

func (e *executor) mapSegment(record wire.Map) *segment {
	s := &segment{}
	s.host, s.err = e.files.mapFile(record.Segment, record.Size, record.Writable)
	if pinner, ok := e.device.(hal.Pinner); ok && s.err == nil && record.Writable {
		var err error
		if s.pin, err = pinner.Pin(s.host); err != nil {
			s.pin, s.err = nil, &mapError{err, record.Size}
		}
	}
	return s
}

func (e *executor) resolve(r wire.Range) (hal.Range, error) {
	s, ok := e.lookup(r.Segment).(*segment)
	if !ok {
		return hal.Range{}, fmt.Errorf("the host named an unknown segment %d", r.Segment)
	}
	if s.err != nil {
		return hal.Range{}, s.err
	}
	return s.slice(r.Offset, r.Length), nil
}

func (e *executor) release(id uint64) {
	if object := e.lookup(id); object != nil {
		delete(e.objects, id)
		if err := object.Close(); err != nil {
			e.logger.Warn("cannot free a resource", "error", err)
		}
	}
}
