package link

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// Segment is the unit in which plugins know memory: shared memory, a device's private memory, or a read-only file.
type Segment struct {
	ID   uint64
	Size int64
	// File is nil for private memory.
	File platform.File
	// IsFile means that File is the user's own, or a copy that has been sealed from the start.
	IsFile bool

	readOnly atomic.Bool
	lost     atomic.Pointer[error]

	// mu guards links, the plugins that have the segment. It is taken after a link's lock.
	mu    sync.Mutex
	links []*Link
}

// NewSegment returns a segment that any plugin can map. It takes over file.
func NewSegment(file platform.File, size int64) *Segment {
	return &Segment{ID: NewID(), Size: size, File: file}
}

// Err returns why the content is lost, or nil.
func (s *Segment) Err() error {
	if err := s.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// Lose marks the content as lost. The first cause stays.
func (s *Segment) Lose(cause error) { s.lost.CompareAndSwap(nil, &cause) }

// ReadOnly reports whether the segment has been sealed.
func (s *Segment) ReadOnly() bool { return s.readOnly.Load() }

// Seal takes write access from every plugin. No work that writes to the segment may be in flight.
func (s *Segment) Seal() {
	s.readOnly.Store(true)
	for _, l := range s.currentLinks() {
		l.seal(s)
	}
}

// seal has a confined plugin swap its mapping for one that no call can make writable.
func (l *Link) seal(s *Segment) {
	record := &wire.Seal{Segment: s.ID}
	if l.Process.Sandboxed() && s.File != nil {
		record.File = NewID()
		if err := l.sendReadOnly(record.File, s); err != nil {
			l.KillOnPurpose(fmt.Sprintf("its constants cannot be sealed (%v)", err))
			return
		}
	}
	l.post(record)
}

// sendReadOnly passes a descriptor of a sealed segment that gives no right to write, not even if it is opened again.
func (l *Link) sendReadOnly(tag uint64, s *Segment) error {
	if !s.IsFile {
		if err := platform.ForbidWrites(s.File); err != nil {
			return err
		}
	}
	file, err := platform.ReadOnly(s.File)
	if err != nil {
		return status.Errorf(status.ResourceExhausted, "cannot pass memory to the plugin: %w", err)
	}
	defer file.Close()
	return l.Process.SendFile(tag, file)
}

// Close frees a segment that nothing uses any more, in every plugin.
func (s *Segment) Close() {
	for _, l := range s.currentLinks() {
		l.releaseSegment(s)
	}
	if s.File != nil {
		s.File.Close()
	}
}

func (l *Link) releaseSegment(s *Segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.segments, s)
	if l.guards != nil {
		l.guards.free(s)
	}
	if s.File == nil {
		l.released = append(l.released, s.ID)
	}
	l.postLocked(&wire.Release{ID: s.ID})
	if l.flights.count > 0 {
		l.page.StandbyBell.Ring() // The memory should not wait for a long submission to end.
	}
}

// addLink notes that a plugin has the segment, and reports whether it may write to it.
func (s *Segment) addLink(l *Link) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links = append(s.links, l)
	return !s.ReadOnly()
}

// forget notes that a plugin has died. Its last act may have been a wild write.
func (s *Segment) forget(l *Link, loss error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links = slices.DeleteFunc(s.links, func(other *Link) bool { return other == l })
	if !s.ReadOnly() {
		s.Lose(loss)
	}
}

func (s *Segment) currentLinks() []*Link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.links)
}
