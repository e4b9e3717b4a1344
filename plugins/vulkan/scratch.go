package vulkan

import (
	"encoding/binary"
	"sync"
)

// A batch keeps what its commands read beside their bindings in scratch pages: tables of addresses, pieces of grids,
// patterns and small uploads. Pages are cut from larger buffers, since a device may allow only 4,096 allocations.
const (
	scratchPage  = 4 << 10
	scratchChunk = 16 * scratchPage
	// scratchAlignment is the most that Vulkan lets a device ask of a descriptor's offset.
	scratchAlignment = 256
)

// pagePool is the scratch pages of a device.
type pagePool struct {
	device *device
	// mu guards the fields below.
	mu     sync.Mutex
	chunks []*buffer
	free   []span
}

func (p *pagePool) take() (span, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		chunk, err := p.device.allocateMapped(scratchChunk)
		if err != nil {
			return span{}, err
		}
		p.chunks = append(p.chunks, chunk)
		for offset := int64(0); offset < scratchChunk; offset += scratchPage {
			p.free = append(p.free, span{chunk, offset, scratchPage})
		}
	}
	last := len(p.free) - 1
	page := p.free[last]
	p.free = p.free[:last]
	return page, nil
}

func (p *pagePool) giveBack(pages []span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, pages...)
}

func (p *pagePool) destroy() {
	for _, chunk := range p.chunks {
		chunk.destroy()
	}
}

// scratch is the pages of one batch.
type scratch struct {
	pool  *pagePool
	pages []span
	// used is how much of the last page is taken.
	used int64
}

// take returns up to a page of bytes, at a multiple of alignment.
func (s *scratch) take(length, alignment int64) (span, error) {
	start := roundUp(s.used, alignment)
	if len(s.pages) == 0 || start+length > scratchPage {
		page, err := s.pool.take()
		if err != nil {
			return span{}, err
		}
		s.pages = append(s.pages, page)
		start = 0
	}
	s.used = start + length
	page := s.pages[len(s.pages)-1]
	return span{page.buffer, page.offset + start, length}, nil
}

// put returns bytes that hold a value of a fixed size, or a slice of such.
func (s *scratch) put(value any, alignment int64) (span, error) {
	place, err := s.take(int64(binary.Size(value)), alignment)
	if err == nil {
		_, err = binary.Encode(place.bytes(), binary.LittleEndian, value)
	}
	return place, err
}

func (s *scratch) release() {
	s.pool.giveBack(s.pages)
	s.pages = s.pages[:0]
}
