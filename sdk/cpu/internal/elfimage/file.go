// Package elfimage loads the freestanding ELF libraries that the IREE compiler embeds in modules.
//
// It trusts nothing in a file. Damage gives an error, short of damage to the machine code itself.
package elfimage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"

	"github.com/ireerun/ireerun/core/hal"
)

const (
	// MaxSize bounds the address range of one library.
	MaxSize     = 1 << 30
	maxSegments = 64

	fatMagic      = "\xfa\x70\x0e\x1f"
	fatHeaderSize = 8
)

var order = binary.LittleEndian

// File is an ELF file whose headers have been checked.
type File struct {
	// Data is the file itself: for a FatELF, the member that was chosen.
	Data     []byte
	machine  elf.Machine
	segments []elf.Prog64
}

func damaged(format string, args ...any) error {
	return hal.Errorf(hal.InvalidArgument, "the ELF file is damaged: "+format, args...)
}

// within returns size bytes at offset, if data has them.
func within(data []byte, offset, size uint64) ([]byte, bool) {
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		return nil, false
	}
	return data[offset : offset+size], true
}

// decode reads the struct at offset, if data has it.
func decode[T any](data []byte, offset uint64) (value T, ok bool) {
	if offset > uint64(len(data)) {
		return value, false
	}
	_, err := binary.Decode(data[offset:], order, &value)
	return value, err == nil
}

// Parse checks that data is a whole shared library for the machine, or a FatELF that holds one.
func Parse(data []byte, machine elf.Machine) (*File, error) {
	if bytes.HasPrefix(data, []byte(fatMagic)) {
		var err error
		data, err = fatMember(data, machine)
		if err != nil {
			return nil, err
		}
	}
	header, ok := decode[elf.Header64](data, 0)
	switch {
	case !ok || !bytes.HasPrefix(data, []byte(elf.ELFMAG)):
		return nil, hal.Errorf(hal.InvalidArgument, "not an ELF file: its %d bytes start with %q", len(data), data[:min(len(data), 4)])
	case elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(header.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB:
		return nil, hal.Errorf(hal.Incompatible, "the code is not for a 64-bit, little-endian processor")
	case elf.Machine(header.Machine) != machine:
		return nil, wrongMachine([]elf.Machine{elf.Machine(header.Machine)}, machine)
	case elf.Type(header.Type) != elf.ET_DYN:
		return nil, hal.Errorf(hal.InvalidArgument, "the ELF file is %v, not a shared library", elf.Type(header.Type))
	case header.Phnum > maxSegments || int(header.Phentsize) != binary.Size(elf.Prog64{}):
		return nil, damaged("it claims %d segments with headers of %d bytes", header.Phnum, header.Phentsize)
	}
	file := &File{Data: data, machine: machine}
	for i := range uint64(header.Phnum) {
		segment, ok := decode[elf.Prog64](data, header.Phoff+i*uint64(header.Phentsize))
		if !ok {
			return nil, damaged("the header of segment %d lies outside its %d bytes", i, len(data))
		}
		if err := checkSegment(data, i, segment); err != nil {
			return nil, err
		}
		file.segments = append(file.segments, segment)
	}
	return file, nil
}

func checkSegment(data []byte, index uint64, segment elf.Prog64) error {
	if segment.Vaddr > MaxSize || segment.Memsz > MaxSize-segment.Vaddr {
		return damaged("segment %d has %d bytes at address %#x, past the limit of %d", index, segment.Memsz, segment.Vaddr, MaxSize)
	}
	if elf.ProgType(segment.Type) != elf.PT_LOAD {
		return nil
	}
	if _, ok := within(data, segment.Off, segment.Filesz); !ok || segment.Filesz > segment.Memsz {
		return damaged("segment %d wants %d bytes at offset %d, and the file has %d", index, segment.Filesz, segment.Off, len(data))
	}
	return nil
}

func wrongMachine(have []elf.Machine, want elf.Machine) error {
	return hal.Errorf(hal.Incompatible,
		"the code is for %v and this processor is %v; compile it with another --iree-llvmcpu-target-triple", have, want)
}

// fatMember returns the first file for the machine in a FatELF.
func fatMember(data []byte, machine elf.Machine) ([]byte, error) {
	type header struct {
		Magic    uint32
		Version  uint16
		Count, _ uint8
	}
	type record struct {
		Machine      elf.Machine
		_            [6]byte
		Offset, Size uint64
	}
	head, ok := decode[header](data, 0)
	if !ok || head.Version != 1 {
		return nil, damaged("its FatELF header is not of version 1")
	}
	var others []elf.Machine
	for i := range int(head.Count) {
		entry, ok := decode[record](data, uint64(fatHeaderSize+i*binary.Size(record{})))
		member, whole := within(data, entry.Offset, entry.Size)
		if !ok || !whole {
			return nil, damaged("FatELF member %d lies outside its %d bytes", i, len(data))
		}
		if entry.Machine == machine {
			return member, nil
		}
		others = append(others, entry.Machine)
	}
	return nil, wrongMachine(others, machine)
}
