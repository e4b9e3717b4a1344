package elfimage

import (
	"bytes"
	"debug/elf"

	"github.com/ireerun/ireerun/core/hal"
)

const (
	dynamicSize    = 16
	relocationSize = 24
	maxSymbolName  = 1024
	// packedRelocations is DT_RELR, which the compiler's linker writes only on request.
	packedRelocations elf.DynTag = 36
)

// linker resolves an image's references to itself.
type linker struct {
	*Image
	file    *File
	dynamic map[elf.DynTag]uint64
	// addresses has each symbol's, by index.
	addresses []uint64
}

func (m *Image) link(file *File) error {
	l := linker{Image: m, file: file}
	for _, step := range []func() error{l.readDynamic, l.readSymbols, l.relocate, l.readInitializers} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// table returns part of the image. Tables come from the file, so its size bounds the work that one can ask for.
func (l *linker) table(name string, address, size uint64) ([]byte, error) {
	data, ok := within(l.memory, address, size)
	if !ok || size > uint64(len(l.file.Data)) {
		return nil, damaged("its %s, %d bytes at address %#x, lies outside it", name, size, address)
	}
	return data, nil
}

func (l *linker) readDynamic() error {
	l.dynamic = map[elf.DynTag]uint64{}
	for _, segment := range l.file.segments {
		if elf.ProgType(segment.Type) != elf.PT_DYNAMIC {
			continue
		}
		entries, err := l.table("dynamic table", segment.Vaddr, segment.Memsz)
		if err != nil {
			return err
		}
		for ; len(entries) >= dynamicSize && order.Uint64(entries) != uint64(elf.DT_NULL); entries = entries[dynamicSize:] {
			l.dynamic[elf.DynTag(order.Uint64(entries))] = order.Uint64(entries[8:])
		}
		break
	}
	if l.dynamic[elf.DT_HASH] == 0 {
		return hal.Errorf(hal.InvalidArgument, "the library has no DT_HASH symbol table; link it with --hash-style=sysv")
	}
	if l.dynamic[elf.DT_REL] != 0 || l.dynamic[packedRelocations] != 0 {
		return hal.Errorf(hal.Unimplemented, "the library has relocations without addends, or packed ones")
	}
	return nil
}

func (l *linker) readSymbols() error {
	hash, err := l.table("hash table", l.dynamic[elf.DT_HASH], 8)
	if err != nil {
		return err
	}
	entries, err := l.table("symbol table", l.dynamic[elf.DT_SYMTAB], uint64(order.Uint32(hash[4:]))*elf.Sym64Size)
	if err != nil {
		return err
	}
	names, err := l.table("string table", l.dynamic[elf.DT_STRTAB], l.dynamic[elf.DT_STRSZ])
	if err != nil {
		return err
	}
	l.symbols = map[string]uint64{}
	l.addresses = make([]uint64, len(entries)/elf.Sym64Size)
	nameBytes := 0
	for i := 1; i < len(l.addresses); i++ {
		symbol, _ := decode[elf.Sym64](entries, uint64(i*elf.Sym64Size))
		rest := names[min(uint64(symbol.Name), uint64(len(names))):]
		name, _, _ := bytes.Cut(rest[:min(len(rest), maxSymbolName)], []byte{0})
		nameBytes += len(name)
		if nameBytes > 2*len(l.file.Data) {
			return damaged("its symbols' names are larger than the file")
		}
		switch {
		case elf.SectionIndex(symbol.Shndx) != elf.SHN_UNDEF:
			l.addresses[i] = l.base + symbol.Value
			l.symbols[string(name)] = l.addresses[i]
		case elf.ST_BIND(symbol.Info) != elf.STB_WEAK:
			return hal.Errorf(hal.NotFound, "the library needs the symbol %q, but an embedded one can link to nothing; "+
				"build it as a system library (--iree-llvmcpu-link-embedded=false)", name)
		}
	}
	return nil
}

func (l *linker) relocate() error {
	tables := []struct{ address, size elf.DynTag }{
		{elf.DT_RELA, elf.DT_RELASZ}, //nolint:misspell
		{elf.DT_JMPREL, elf.DT_PLTRELSZ},
	}
	for _, tags := range tables {
		entries, err := l.table("relocation table", l.dynamic[tags.address], l.dynamic[tags.size])
		if err != nil {
			return err
		}
		for ; len(entries) >= relocationSize; entries = entries[relocationSize:] {
			entry := elf.Rela64{Off: order.Uint64(entries), Info: order.Uint64(entries[8:]), Addend: int64(order.Uint64(entries[16:]))}
			if err := l.apply(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// relocation is a type of relocation, which means something only with its machine.
type relocation struct {
	machine elf.Machine
	kind    uint32
}

func amd64(kind elf.R_X86_64) relocation  { return relocation{elf.EM_X86_64, uint32(kind)} }
func arm64(kind elf.R_AARCH64) relocation { return relocation{elf.EM_AARCH64, uint32(kind)} }

func (l *linker) apply(entry elf.Rela64) error {
	index := elf.R_SYM64(entry.Info)
	if uint64(index) >= uint64(len(l.addresses)) {
		return damaged("a relocation names symbol %d of %d", index, len(l.addresses))
	}
	value := l.addresses[index] + uint64(entry.Addend)
	size := uint64(8)
	switch (relocation{l.file.machine, elf.R_TYPE64(entry.Info)}) {
	case amd64(elf.R_X86_64_NONE), arm64(elf.R_AARCH64_NONE):
		return nil
	case amd64(elf.R_X86_64_RELATIVE), arm64(elf.R_AARCH64_RELATIVE):
		value = l.base + uint64(entry.Addend)
	case amd64(elf.R_X86_64_64), arm64(elf.R_AARCH64_ABS64), arm64(elf.R_AARCH64_GLOB_DAT), arm64(elf.R_AARCH64_JUMP_SLOT):
	case amd64(elf.R_X86_64_GLOB_DAT), amd64(elf.R_X86_64_JMP_SLOT):
		value = l.addresses[index]
	case amd64(elf.R_X86_64_PC32):
		value = value - l.base - entry.Off
		size = 4
	default:
		// The 32-bit absolute ones are among these: no mapped address fits them.
		return hal.Errorf(hal.Unimplemented, "the library has a relocation of type %d; it must be position-independent",
			elf.R_TYPE64(entry.Info))
	}
	target, ok := within(l.memory, entry.Off, size)
	if !ok || !l.fromFile(entry.Off) {
		return damaged("a relocation at address %#x lies outside it", entry.Off)
	}
	var encoded [8]byte
	order.PutUint64(encoded[:], value)
	copy(target, encoded[:])
	return nil
}

// fromFile reports whether the file has the byte at an address. Writing elsewhere would let a small file dirty many pages.
func (l *linker) fromFile(address uint64) bool {
	for _, segment := range l.file.segments {
		if elf.ProgType(segment.Type) == elf.PT_LOAD && address-segment.Vaddr < segment.Filesz {
			return true
		}
	}
	return false
}

func (l *linker) readInitializers() error {
	if address := l.dynamic[elf.DT_INIT]; address != 0 {
		l.Initializers = append(l.Initializers, uintptr(l.base+address))
	}
	entries, err := l.table("table of initializers", l.dynamic[elf.DT_INIT_ARRAY], l.dynamic[elf.DT_INIT_ARRAYSZ])
	if err != nil {
		return err
	}
	for ; len(entries) >= 8; entries = entries[8:] {
		l.Initializers = append(l.Initializers, uintptr(order.Uint64(entries)))
	}
	for i, address := range l.Initializers {
		if !l.IsCode(address) {
			return damaged("initializer %d is not in its code", i)
		}
	}
	return nil
}
