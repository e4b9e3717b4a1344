package supervisor

import (
	"bytes"
	"os"
	"sync"
	"time"

	"github.com/ireerun/ireerun/internal/platform"
)

const (
	// pipeSize is what a pipe holds, so that one read empties it.
	pipeSize = 64 << 10
	// longestLine is where a line is cut into pieces.
	longestLine = 16 << 10
	// pauseTime is how long a plugin must be silent before the start of a line is passed on without its end.
	pauseTime = 100 * time.Millisecond
	// lastWordsTime bounds the wait for the end of a pipe, which a plugin's own children may hold open.
	lastWordsTime = 30 * time.Millisecond
)

// sink takes the text of a stream. Its methods are called one at a time.
type sink interface {
	// take is given a line with its ending, or a piece of one.
	take(line string)
	// pause says that no more text is coming for now. If the sink is still holding some back, it is called again later.
	pause() (holding bool)
	// needsWholeLine reports whether the start of a line must wait for its end, even through a pause.
	needsWholeLine() bool
}

// stream reads a plugin's standard output or standard error.
type stream struct {
	pipe *platform.Pipe

	// mu is held from a read until its text has been passed on. It guards the fields below.
	mu      sync.Mutex
	sink    sink // Nil once the pipe is closed.
	buffer  []byte
	partial []byte
	silence *time.Timer
}

// newStream also returns the plugin's end of the pipe.
func newStream(sink sink) (*stream, *os.File, error) {
	pipe, far, err := platform.NewPipe()
	if err != nil {
		return nil, nil, err
	}
	return &stream{pipe: pipe, sink: sink, buffer: make([]byte, pipeSize)}, far, nil
}

// run passes on text until the pipe ends or stop is called, and then closes the pipe.
func (s *stream) run() {
	for ended := false; !ended; {
		err := s.pipe.Until(func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			n, err := s.readLocked()
			ended = err != nil
			return n > 0 || ended
		})
		ended = ended || err != nil
	}
	s.flush()
	s.mu.Lock()
	s.takePartialLocked()
	s.sink = nil
	if s.silence != nil {
		s.silence.Stop()
	}
	s.mu.Unlock()
	s.pipe.Close()
}

// stop makes run return soon, whoever else has the pipe open.
func (s *stream) stop() { s.pipe.Expire(lastWordsTime) }

// flush passes on all that has been written so far.
func (s *stream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sink != nil {
		_, _ = s.readLocked() // run will meet any error again.
		s.pauseLocked()
	}
}

// readLocked reads once, without waiting.
func (s *stream) readLocked() (int, error) {
	n, err := s.pipe.ReadReady(s.buffer)
	if n == 0 {
		return 0, err
	}
	for piece := range bytes.Lines(s.buffer[:n]) {
		s.partial = append(s.partial, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) || len(s.partial) >= longestLine {
			s.takePartialLocked()
		}
	}
	if s.silence == nil {
		s.silence = time.AfterFunc(pauseTime, s.flush)
	} else {
		s.silence.Reset(pauseTime)
	}
	return n, nil
}

func (s *stream) takePartialLocked() {
	if len(s.partial) == 0 {
		return
	}
	s.sink.take(string(s.partial))
	s.partial = s.partial[:0]
}

func (s *stream) pauseLocked() {
	if !s.sink.needsWholeLine() {
		s.takePartialLocked()
	}
	holding := s.sink.pause()
	if holding || len(s.partial) > 0 {
		s.silence.Reset(pauseTime)
	}
}
