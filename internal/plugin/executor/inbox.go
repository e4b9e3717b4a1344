package executor

import (
	"errors"
	"sync"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// inbox holds descriptors from the host until the request or record that names them comes.
type inbox struct {
	// closed is closed when the host hangs up or dies.
	closed chan struct{}

	// mu guards the fields below.
	mu    sync.Mutex
	slots map[uint64]chan platform.File
	// unusable is why files arrive as nil, if that is not for lack of descriptors.
	unusable error
}

// mapError is a mapping that failed.
type mapError struct {
	error
	size int64
}

func (e *mapError) Unwrap() error { return e.error }

func newInbox(channel *platform.Channel) *inbox {
	in := &inbox{closed: make(chan struct{}), slots: map[uint64]chan platform.File{}}
	go func() {
		defer close(in.closed)
		defer channel.Close()
		for {
			tag, file, err := channel.Receive()
			if errors.Is(err, platform.ErrUnusable) {
				in.mu.Lock()
				in.unusable = err // It answers the request that names the file.
				in.mu.Unlock()
			} else if err != nil {
				return
			}
			in.slot(tag) <- file
		}
	}()
	return in
}

func (in *inbox) slot(tag uint64) chan platform.File {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.slots[tag] == nil {
		in.slots[tag] = make(chan platform.File, 1)
	}
	return in.slots[tag]
}

// take waits for the descriptor of a file that has size bytes to map. The caller closes it.
func (in *inbox) take(tag uint64, size int64) (platform.File, error) {
	var file platform.File
	select {
	case file = <-in.slot(tag):
	case <-in.closed:
		return nil, status.Errorf(status.Cancelled, "the host has hung up")
	}
	in.mu.Lock()
	delete(in.slots, tag)
	unusable := in.unusable
	in.mu.Unlock()
	if unusable != nil {
		return nil, status.Errorf(status.Unavailable, "%w", unusable)
	}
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
		data, err = platform.Map(file, record.Size, record.Writable)
	} else {
		data, err = platform.MapAt(file, record.Size, record.Writable, record.Address)
	}
	if err != nil {
		return nil, errCannotMap(record.Size, err)
	}
	return data, nil
}

// mapPage waits for the shared page and its bells. The caller lets go of them with [wire.UnmapPage].
func (in *inbox) mapPage(request wire.OpenRequest) ([]byte, error) {
	if len(request.Bells) != wire.BellFiles {
		return nil, status.Errorf(status.Incompatible, "the host and the plugin were built for different transports; "+
			"give both or neither the build tag ireerun_portable")
	}
	var bells []platform.File
	for _, tag := range request.Bells {
		file, err := in.take(tag, 0)
		if err != nil {
			wire.CloseAll(bells)
			return nil, err
		}
		bells = append(bells, file)
	}
	page, err := in.mapFile(request.Page, wire.PageSize, true)
	if err != nil {
		wire.CloseAll(bells)
		return nil, err
	}
	wire.PageAt(page).AttachBells(bells)
	return page, nil
}

func errCannotMap(size int64, cause error) error {
	return &mapError{status.Errorf(status.ResourceExhausted, "the plugin cannot map %d bytes: %w", size, cause), size}
}

// discard closes the descriptors that nothing came for.
func (in *inbox) discard() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, slot := range in.slots {
		if len(slot) == 0 {
			continue
		}
		if file := <-slot; file != nil {
			file.Close()
		}
	}
}
