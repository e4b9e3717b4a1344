package executor

import (
	"net"
	"os"
	"sync"

	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// inbox holds descriptors from the host until the request or record that names them comes.
type inbox struct {
	// closed is closed when the host hangs up or dies.
	closed chan struct{}

	// mu guards slots.
	mu    sync.Mutex
	slots map[uint64]chan *os.File
}

// mapError is a mapping that failed.
type mapError struct {
	error
	size int64
}

func (e *mapError) Unwrap() error { return e.error }

func newInbox(socket *net.UnixConn) *inbox {
	in := &inbox{closed: make(chan struct{}), slots: map[uint64]chan *os.File{}}
	go func() {
		defer close(in.closed)
		defer socket.Close()
		for {
			tag, file, err := shm.ReceiveFile(socket)
			if err != nil {
				return
			}
			in.slot(tag) <- file
		}
	}()
	return in
}

func (in *inbox) slot(tag uint64) chan *os.File {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.slots[tag] == nil {
		in.slots[tag] = make(chan *os.File, 1)
	}
	return in.slots[tag]
}

// take waits for the descriptor of a file that has size bytes to map. The caller closes it.
func (in *inbox) take(tag uint64, size int64) (*os.File, error) {
	var file *os.File
	select {
	case file = <-in.slot(tag):
	case <-in.closed:
		return nil, status.Errorf(status.Cancelled, "the host has hung up")
	}
	in.mu.Lock()
	delete(in.slots, tag)
	in.mu.Unlock()
	if file == nil {
		return nil, &mapError{status.Errorf(status.ResourceExhausted, "the plugin has too many open files; raise ulimit -n"), size}
	}
	return file, nil
}

// mapFile waits for a descriptor, maps it and closes it.
func (in *inbox) mapFile(tag uint64, size int64, writable bool) ([]byte, error) {
	return in.mapRecord(wire.Map{Segment: tag, Size: size, Writable: writable})
}

func (in *inbox) mapRecord(record wire.Map) ([]byte, error) {
	file, err := in.take(record.Segment, record.Size)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data []byte
	if record.Address == 0 {
		data, err = shm.Map(file, record.Size, record.Writable)
	} else {
		data, err = shm.MapAt(file, record.Size, record.Writable, record.Address)
	}
	if err != nil {
		return nil, errCannotMap(record.Size, err)
	}
	return data, nil
}

func errCannotMap(size int64, cause error) error {
	return &mapError{status.Errorf(status.ResourceExhausted, "the plugin cannot map %d bytes: %w", size, cause), size}
}

// discard closes the descriptors that nothing came for.
func (in *inbox) discard() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, slot := range in.slots {
		if len(slot) > 0 {
			(<-slot).Close()
		}
	}
}
