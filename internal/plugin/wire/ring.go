package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
)

const (
	headerSize    = 8
	maxCompletion = 32 << 20
	maxSubmission = 1 << 30
	keptCapacity  = 1 << 20
)

var errCursor = errors.New("a ring's cursor is out of range")

// Cursors count the bytes that have passed through a ring, modulo 2^32. A ring is a byte stream, so a record may be
// larger than the ring.
type Cursors struct {
	written atomic.Uint32
	// stalled is set while the writer waits for room, so that the reader rings its bell.
	stalled atomic.Uint32
	_       [120]byte
	read    atomic.Uint32
	_       [124]byte
}

// Record is anything that goes through a ring.
type Record interface {
	kind() Kind
	appendTo([]byte) []byte
}

// Writer is the sending end of a ring. It never blocks: what does not fit waits in private memory for the next Flush.
type Writer struct {
	cursors       *Cursors
	data          []byte
	peer          *Bell
	generation    uint16
	written, read uint32 // Private copies: the shared ones are not to be trusted, and are slow to reach.
	backlog       []byte
	flushed       int
	stalled       bool
	sent          uint64
}

func newWriter(cursors *Cursors, data []byte, peer *Bell, generation uint16) *Writer {
	return &Writer{cursors: cursors, data: data, peer: peer, generation: generation}
}

// Add queues a record for the next Flush.
func (w *Writer) Add(record Record) {
	if w.flushed > len(w.backlog)/2 { // A reader that always lags would otherwise keep all that was ever sent.
		w.backlog = w.backlog[:copy(w.backlog, w.backlog[w.flushed:])]
		w.flushed = 0
	}
	start := len(w.backlog)
	w.backlog = record.appendTo(append(w.backlog, make([]byte, headerSize)...))
	header := w.backlog[start:]
	binary.LittleEndian.PutUint32(header, uint32(len(header)-headerSize))
	binary.LittleEndian.PutUint16(header[4:], uint16(record.kind()))
	binary.LittleEndian.PutUint16(header[6:], w.generation)
}

// Backlog returns how many bytes have yet to enter the ring.
func (w *Writer) Backlog() int { return len(w.backlog) - w.flushed }

// Sent returns how many bytes have ever entered the ring.
func (w *Writer) Sent() uint64 { return w.sent }

// Stalled reports whether the last Flush ran out of room.
func (w *Writer) Stalled() bool { return w.stalled }

// Flush moves as much as fits into the ring. If some is left, the reader rings this side's bell when there is room.
func (w *Writer) Flush() error {
	size := uint32(len(w.data))
	for w.Backlog() > 0 {
		if int(size-(w.written-w.read)) < w.Backlog() {
			w.read = w.cursors.read.Load()
		}
		if w.written-w.read > size {
			return errCursor
		}
		room := min(int(size-(w.written-w.read)), w.Backlog())
		if room == 0 {
			if w.stalled {
				return nil
			}
			w.stalled = true
			w.cursors.stalled.Store(1)
			continue // The reader may have made room just before it could see the flag.
		}
		chunk := w.backlog[w.flushed : w.flushed+room]
		copy(w.data, chunk[copy(w.data[w.written%size:], chunk):])
		w.flushed += room
		w.sent += uint64(room)
		w.written += uint32(room)
		w.cursors.written.Store(w.written)
		w.peer.Ring()
	}
	if w.stalled {
		w.stalled = false
		w.cursors.stalled.Store(0)
	}
	w.backlog = w.backlog[:0]
	w.flushed = 0
	if cap(w.backlog) > keptCapacity {
		w.backlog = nil
	}
	return nil
}

// CanResume reports whether a stalled Flush could now go on. It may be called beside the other methods.
func (w *Writer) CanResume() bool {
	return w.cursors.stalled.Load() != 0 && w.cursors.written.Load()-w.cursors.read.Load() != uint32(len(w.data))
}

// Resume goes on with a stalled Flush, if the reader has made room. It fails if the ring claims a stall and there is none.
// Unlike CanResume it must not run beside Flush, which may have ended the stall since CanResume saw it.
func (w *Writer) Resume() error {
	if !w.CanResume() {
		return nil
	}
	if !w.stalled {
		return errors.New("it claims that the host waits for room")
	}
	return w.Flush()
}

// Reader is the receiving end of a ring. It copies bytes out before it looks at them.
type Reader struct {
	cursors    *Cursors
	data       []byte
	peer       *Bell
	generation uint16
	limit      uint32
	read       atomic.Uint32
	pending    []byte
	parsed     int
}

func newReader(cursors *Cursors, data []byte, peer *Bell, generation uint16, limit uint32) *Reader {
	return &Reader{cursors: cursors, data: data, peer: peer, generation: generation, limit: limit}
}

// HasData reports whether Receive would find anything. It may be called beside the other methods.
func (r *Reader) HasData() bool { return r.cursors.written.Load() != r.read.Load() }

// Receive takes what is in the ring now, and passes each record that is complete to handle.
// The payload lasts only for that call.
func (r *Reader) Receive(handle func(Kind, []byte) error) error {
	if err := r.take(); err != nil {
		return err
	}
	for rest := r.pending[r.parsed:]; len(rest) >= headerSize; rest = r.pending[r.parsed:] {
		length := binary.LittleEndian.Uint32(rest)
		if length > r.limit {
			return fmt.Errorf("a record of %d bytes is past the limit of %d", length, r.limit)
		}
		if generation := binary.LittleEndian.Uint16(rest[6:]); generation != r.generation {
			return fmt.Errorf("a record is of generation %d, not %d", generation, r.generation)
		}
		if len(rest) < headerSize+int(length) {
			break
		}
		r.parsed += headerSize + int(length)
		if err := handle(Kind(binary.LittleEndian.Uint16(rest[4:])), rest[headerSize:headerSize+length]); err != nil {
			return err
		}
	}
	if r.parsed > 0 {
		left := copy(r.pending, r.pending[r.parsed:])
		r.pending = r.pending[:left]
		r.parsed = 0
	}
	if len(r.pending) == 0 && cap(r.pending) > keptCapacity {
		r.pending = nil
	}
	return nil
}

func (r *Reader) take() error {
	read, size := r.read.Load(), uint32(len(r.data))
	available := r.cursors.written.Load() - read
	if available == 0 {
		return nil
	}
	if available > size {
		return errCursor
	}
	first := min(available, size-read%size)
	r.pending = append(append(r.pending, r.data[read%size:][:first]...), r.data[:available-first]...)
	r.read.Store(read + available)
	r.cursors.read.Store(read + available)
	if r.cursors.stalled.Load() != 0 {
		r.peer.Ring()
	}
	return nil
}
