package executor

import (
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// segment is mapped host memory, private memory, or the error that kept it from being either.
type segment struct {
	host   []byte
	pin    hal.Memory
	memory hal.Memory
	// imported is the mapping under memory, if that is the host's.
	imported []byte
	err      error
}

func (s *segment) Close() (err error) {
	if s.memory != nil {
		defer platform.Unmap(s.imported)
		return s.memory.Close()
	}
	if s.pin != nil {
		err = s.pin.Close()
	}
	platform.Unmap(s.host)
	return err
}

func (s *segment) slice(offset, length int64) hal.Range {
	if s.memory != nil {
		return hal.Range{Memory: s.memory, Offset: offset, Length: length}
	}
	return hal.Range{Host: s.host[offset : offset+length : offset+length], Length: length}
}

// objects is the segments, executables and recordings that the host has named.
type objects struct {
	device hal.Device
	page   *wire.Page
	files  *inbox
	logger hclog.Logger

	// unpinning counts the segments that are being closed without the lock, and oneUnpin lets them take one thread.
	unpinning sync.WaitGroup
	oneUnpin  sync.Mutex

	// mu guards the fields below, and is held while any other object closes. It is taken after the executor's lock.
	mu   sync.Mutex
	byID map[uint64]io.Closer
	// Most ranges lie in the same segment as the one before.
	lastSegment   *segment
	lastSegmentID uint64
}

func newObjects(device hal.Device, page *wire.Page, files *inbox, logger hclog.Logger) *objects {
	return &objects{device: device, page: page, files: files, logger: logger, byID: map[uint64]io.Closer{}}
}

func (o *objects) add(id uint64, object io.Closer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.byID[id] = object
}

// release returns once the objects are closed, by this call or by an earlier one, unless they are pinned. It ignores
// unknown ids.
func (o *objects) release(ids ...uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, id := range ids {
		o.releaseLocked(id)
	}
}

func (o *objects) releaseAll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id := range o.byID {
		o.releaseLocked(id)
	}
	o.unpinning.Wait()
}

func (o *objects) releaseLocked(id uint64) {
	object := o.byID[id]
	if object == nil {
		return
	}
	delete(o.byID, id)
	o.lastSegmentID = 0
	// Unpinning may wait for every stream of a GPU, and work for the idle ones must not wait with it.
	_, hasStreams := o.device.(hal.Asynchronous)
	if s, ok := object.(*segment); ok && s.pin != nil && hasStreams {
		o.unpinning.Go(func() {
			o.oneUnpin.Lock()
			defer o.oneUnpin.Unlock()
			o.close(s)
		})
		return
	}
	o.close(object)
}

func (o *objects) close(object io.Closer) {
	_, err := withBreadcrumb(o.page, wire.UpkeepID, func() (any, error) { return nil, object.Close() })
	if err != nil {
		o.logger.Warn("cannot free a resource", "error", err)
	}
}

// handleRecord takes any record from the host but a Submit.
func (o *objects) handleRecord(kind wire.Kind, payload []byte) error {
	switch kind {
	case wire.KindDefine:
		var record wire.Define
		if err := record.Decode(payload); err != nil {
			return err
		}
		o.add(record.ID, &recording{source: record.Commands, kind: kindOf(record.Commands)})
		return nil
	case wire.KindMap:
		var record wire.Map
		if err := record.Decode(payload); err != nil {
			return err
		}
		o.add(record.Segment, o.mapSegment(record))
		return nil
	case wire.KindSeal:
		var record wire.Seal
		if err := record.Decode(payload); err != nil {
			return err
		}
		o.seal(record)
		return nil
	case wire.KindRelease:
		id, err := wire.DecodeID(payload)
		o.release(id)
		return err
	}
	return fmt.Errorf("unknown record kind %d", kind)
}

func (o *objects) mapSegment(record wire.Map) *segment {
	host, err := o.files.mapRecord(record)
	pinner, pins := o.device.(hal.Pinner)
	if err != nil || !pins || !record.Writable {
		return &segment{host: host, err: err}
	}
	pin, err := withBreadcrumb(o.page, wire.UpkeepID, func() (hal.Memory, error) { return pinner.Pin(host) })
	if err != nil {
		return &segment{host: host, err: &mapError{err, record.Size}}
	}
	return &segment{host: host, pin: pin}
}

func (o *objects) seal(record wire.Seal) {
	makeReadOnly := platform.MakeReadOnly
	if record.File != 0 {
		file, err := o.files.take(record.File, 0)
		if err != nil {
			makeReadOnly = func([]byte) error { return err }
		} else {
			defer file.Close()
			makeReadOnly = func(host []byte) error { return platform.Remap(host, file) }
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if s, ok := o.byID[record.Segment].(*segment); ok && s.host != nil && s.err == nil {
		s.err = makeReadOnly(s.host)
	}
}

// resolveSubmission gives a task its recording and its binding table.
func (o *objects) resolveSubmission(s *wire.Submit, t *task) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var ok bool
	t.recording, ok = o.byID[s.Recording].(*recording)
	if !ok {
		return fmt.Errorf("the host named an unknown recording %d", s.Recording)
	}
	for _, entry := range s.Table {
		if entry.Segment == 0 {
			t.table = append(t.table, hal.Range{})
			continue
		}
		resolved, err := o.resolveLocked(entry)
		if err != nil {
			return err
		}
		t.table = append(t.table, resolved)
	}
	return nil
}

func (o *objects) resolveLocked(r wire.Range) (hal.Range, error) {
	if r.Segment != o.lastSegmentID {
		s, ok := o.byID[r.Segment].(*segment)
		if !ok {
			return hal.Range{}, fmt.Errorf("the host named an unknown segment %d", r.Segment)
		}
		o.lastSegment = s
		o.lastSegmentID = r.Segment
	}
	s := o.lastSegment
	if s.err != nil {
		return hal.Range{}, s.err
	}
	return s.slice(r.Offset, r.Length), nil
}
