package memory

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/status"
)

// segment is a [link.Segment] that a heap divides into spans, or a file.
type segment struct {
	*link.Segment
	// heap is nil for a file.
	heap  *Heap
	class *sizeClass
	// host is nil for private memory that is not imported, and for a file, which the host never maps.
	host []byte

	// The heap's lock guards the rest.
	first *span
	// touched has a bit for each page that is held. It is nil if the segment is held whole.
	touched bitmap
	// huge has a bit for each stretch that has been offered a huge page.
	huge            bitmap
	held            int64
	inHeap, inEmpty container.Element[*segment]
}

// span is a run of bytes in a segment. A segment's spans cover it, and no two free ones are adjacent.
// The heap's lock guards it, but the offset of one that has blocks does not change.
type span struct {
	segment        *segment
	offset, size   int64
	previous, next *span
	// blocks is 0 if the span is free, and more than 1 while retiring blocks share it with their successor.
	blocks int
	// newest is the last block that was given the span, until it is freed.
	newest *Block

	// A free span is in its class's tree, and is dirty if it may have pages that are held.
	free  container.Node[*span]
	dirty container.Element[*span]
}

func (s *span) end() int64 { return s.offset + s.size }

func (s *span) wholeSegment() bool { return s.previous == nil && s.next == nil }

// newSharedSegment returns a segment of host memory that plugins can map.
func newSharedSegment(size int64) (*segment, error) {
	file, host, err := mapSharedMemory(size)
	if err != nil {
		return nil, err
	}
	return &segment{Segment: link.NewSegment(file, size), host: host, huge: newBitmap(size / platform.HugePage)}, nil
}

// newImportedSegment returns a segment of a device's own memory that the host has mapped too.
func newImportedSegment(ctx context.Context, importer Importer, size int64) (*segment, error) {
	wholePages := roundUp(size, pageSize)
	file, host, err := mapSharedMemory(wholePages)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	imported, err := importer.Import(ctx, file, wholePages)
	if err != nil {
		platform.Unmap(host)
		return nil, err
	}
	imported.Size = size
	return &segment{Segment: imported, host: host}, nil
}

func mapSharedMemory(size int64) (platform.File, []byte, error) {
	file, err := platform.Create(size)
	if errors.Is(err, syscall.EFBIG) {
		err = fmt.Errorf("%w; the limit on file sizes (ulimit -f) also bounds shared memory", err)
	}
	if errors.Is(err, syscall.EMFILE) {
		err = fmt.Errorf("%w; raise ulimit -n", err)
	}
	if err != nil {
		return nil, nil, status.Errorf(status.ResourceExhausted, "%w", err)
	}
	host, err := platform.Map(file, size, true)
	if err != nil {
		file.Close()
		return nil, nil, status.Errorf(status.ResourceExhausted, "%w", err)
	}
	return file, host, nil
}

// Close frees a segment that nothing uses any more.
func (s *segment) Close() {
	s.Segment.Close()
	platform.Unmap(s.host)
}
