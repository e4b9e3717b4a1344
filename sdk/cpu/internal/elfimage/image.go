package elfimage

import (
	"debug/elf"
	"errors"
	"os"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

// Image is a library that is mapped, relocated and protected. None of its code has run.
type Image struct {
	memory   []byte
	base     uint64
	pageSize uint64
	pages    []native.Access
	symbols  map[string]uint64
	// Initializers are the functions to call, in order, before any other.
	Initializers []uintptr
}

// Load maps the file.
func (f *File) Load() (*Image, error) {
	image := &Image{pageSize: uint64(os.Getpagesize())}
	if err := image.plan(f.segments); err != nil {
		return nil, err
	}
	size := len(image.pages) * int(image.pageSize)
	var err error
	image.memory, err = native.Map(size)
	if err != nil {
		return nil, hal.Errorf(hal.ResourceExhausted, "mapping %d bytes for code: %w", size, err)
	}
	image.base = uint64(native.Address(image.memory))
	for _, segment := range f.segments {
		if elf.ProgType(segment.Type) == elf.PT_LOAD {
			copy(image.memory[segment.Vaddr:], f.Data[segment.Off:][:segment.Filesz])
		}
	}
	err = image.link(f)
	if err == nil {
		err = image.protect()
	}
	if err != nil {
		return nil, errors.Join(err, image.Close())
	}
	return image, nil
}

// plan settles the final access to each page.
func (m *Image) plan(segments []elf.Prog64) error {
	var end uint64
	for i, segment := range segments {
		switch elf.ProgType(segment.Type) {
		case elf.PT_TLS:
			return hal.Errorf(hal.Unimplemented, "an embedded library cannot have thread-local variables")
		case elf.PT_LOAD:
			if segment.Vaddr < end {
				return damaged("segment %d overlaps the one before", i)
			}
			end = segment.Vaddr + segment.Memsz
			last := (end + m.pageSize - 1) / m.pageSize
			m.pages = append(m.pages, make([]native.Access, last-uint64(len(m.pages)))...)
			for page := segment.Vaddr / m.pageSize; page < last; page++ {
				m.pages[page] |= access(elf.ProgFlag(segment.Flags))
				if m.pages[page] == native.Read|native.Write|native.Execute {
					return hal.Errorf(hal.InvalidArgument, "segment %d makes a page of %d bytes both writable and executable",
						i, m.pageSize)
				}
			}
		}
	}
	if end == 0 {
		return damaged("it has nothing to load")
	}
	for _, segment := range segments {
		if elf.ProgType(segment.Type) == elf.PT_GNU_RELRO {
			last := min((segment.Vaddr+segment.Memsz)/m.pageSize, uint64(len(m.pages)))
			for page := segment.Vaddr / m.pageSize; page < last; page++ {
				m.pages[page] &^= native.Write
			}
		}
	}
	return nil
}

func access(flags elf.ProgFlag) native.Access {
	result := native.Read
	if flags&elf.PF_W != 0 {
		result |= native.Write
	}
	if flags&elf.PF_X != 0 {
		result |= native.Execute
	}
	return result
}

func (m *Image) protect() error {
	first := 0
	for page, access := range m.pages {
		if next := page + 1; next == len(m.pages) || m.pages[next] != access {
			if err := native.Protect(m.memory[first*int(m.pageSize):next*int(m.pageSize)], access); err != nil {
				return hal.Errorf(hal.ResourceExhausted, "protecting the pages of code: %w", err)
			}
			first = next
		}
	}
	return nil
}

func (m *Image) allows(address uint64, access native.Access) bool {
	page := (address - m.base) / m.pageSize
	return page < uint64(len(m.pages)) && m.pages[page]&access != 0
}

// Bytes returns the size bytes at an address, if all are readable memory of the image.
func (m *Image) Bytes(address uintptr, size int) ([]byte, bool) {
	data, ok := within(m.memory, uint64(address)-m.base, uint64(size))
	for at := uint64(address) / m.pageSize * m.pageSize; ok && at < uint64(address)+uint64(size); at += m.pageSize {
		ok = m.allows(at, native.Read)
	}
	return data, ok
}

// IsCode reports whether an address is in the image's executable memory.
func (m *Image) IsCode(address uintptr) bool { return m.allows(uint64(address), native.Execute) }

// Symbol returns the address of a symbol, or 0.
func (m *Image) Symbol(name string) uintptr { return uintptr(m.symbols[name]) }

// Close unmaps the image.
func (m *Image) Close() error {
	memory := m.memory
	m.memory = nil
	m.pages = nil
	return native.Unmap(memory)
}
