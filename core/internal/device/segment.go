package device

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// segment is the unit in which plugins know memory: shared memory, a device's private memory, or a read-only file.
type segment struct {
	id   uint64
	size int64
	// heap is nil for a file.
	heap *Heap
	// file is nil for private memory. host is nil for that too, and for a file, which the host never maps.
	file *os.File
	host []byte

	readOnly atomic.Bool
	lost     atomic.Pointer[error]

	// The heap's lock guards these.
	free memory.FreeList
	used int64
	huge int64 // Everything below has been offered huge pages.

	mu    sync.Mutex
	links []*link
}

func (s *segment) err() error {
	if err := s.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// share notes that a plugin has the segment, and reports whether it may write to it.
func (s *segment) share(l *link) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links = append(s.links, l)
	return !s.readOnly.Load()
}

// forget notes that a plugin has died. Its last act may have been a wild write.
func (s *segment) forget(l *link, loss error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links = slices.DeleteFunc(s.links, func(other *link) bool { return other == l })
	if !s.readOnly.Load() {
		s.lost.CompareAndSwap(nil, &loss)
	}
}

func (s *segment) sharers() []*link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.links)
}

func (s *segment) seal() {
	s.readOnly.Store(true)
	for _, l := range s.sharers() {
		l.post(&wire.Seal{Segment: s.id})
	}
}

// close frees a segment that nothing uses any more.
func (s *segment) close() {
	for _, l := range s.sharers() {
		l.mu.Lock()
		delete(l.segments, s)
		l.mu.Unlock()
		l.post(&wire.Release{ID: s.id})
	}
	shm.Unmap(s.host)
	if s.file != nil {
		s.file.Close()
	}
}

// usableBy reports whether a session's commands can name the segment, without a copy.
// Only segments that are meant for it are lent to other devices, since a borrower's crash spoils them.
func (s *segment) usableBy(session *Session, dispatch bool) bool {
	own := s.heap != nil && s.heap.session == session
	if s.file == nil {
		return own
	}
	if dispatch && session.Info.Private {
		return false
	}
	return own || s.readOnly.Load() || s.heap.lendable
}
