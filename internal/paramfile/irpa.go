package paramfile

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/ireerun/ireerun/internal/status"
)

// An .irpa file is a chain of archives. Each has a header, which locates a table of entries, a segment of names and a
// segment of data, all counted from that header. The structs are packed.
const (
	irpaMagic       = "IRPA"
	irpaHeaderBytes = 88
	irpaEntryBytes  = 60 // What every kind of entry starts with.
	irpaDataBytes   = irpaEntryBytes + 16
	irpaSplatBytes  = irpaEntryBytes + 25
	irpaEntryAlign  = 16
	maxPatternBytes = 16
	maxArchives     = 1 << 12
)

// The kinds of entry.
const (
	irpaSkip = iota
	irpaSplat
	irpaData
	irpaExternal
)

func uint64At(data []byte, offset int) uint64 { return binary.LittleEndian.Uint64(data[offset:]) }

func spanAt(data []byte, offset int) span {
	return span{uint64At(data, offset), uint64At(data, offset+8)}
}

func (f *file) indexIRPA() error {
	var base uint64
	for range maxArchives {
		header, err := f.read("an .irpa header", span{base, irpaHeaderBytes})
		if err != nil {
			return err
		}
		if err := f.indexArchive(base, header); err != nil {
			return err
		}
		next := uint64At(header, 16)
		if next == 0 {
			return nil
		}
		// Only forward links are followed, which rules out a loop.
		if next < irpaHeaderBytes || next > f.size-base {
			return status.Errorf(status.OutOfRange,
				"the file is cut short or damaged: it has %d bytes, and the .irpa header at offset %d links to one %d bytes on",
				f.size, base, next)
		}
		base += next
	}
	return tooLarge("the file chains more than the limit of %d .irpa headers", maxArchives)
}

func checkIRPAHeader(base uint64, header []byte) error {
	if !bytes.HasPrefix(header, []byte(irpaMagic)) {
		return damaged("the file is damaged: there is no .irpa header at offset %d, where the one before links to", base)
	}
	major := binary.LittleEndian.Uint16(header[4:])
	minor := binary.LittleEndian.Uint16(header[6:])
	if major != 0 || minor != 0 {
		return status.Errorf(status.Unimplemented, "the file has .irpa version %d.%d, and only 0.0 is supported", major, minor)
	}
	if size := uint64At(header, 8); size != irpaHeaderBytes {
		return damaged("the file is damaged: an .irpa header gives its size as %d bytes, not %d", size, irpaHeaderBytes)
	}
	return nil
}

func (f *file) indexArchive(base uint64, header []byte) error {
	if err := checkIRPAHeader(base, header); err != nil {
		return err
	}
	count := uint64At(header, 32)
	if err := f.expect(count); err != nil {
		return err
	}
	table, err := f.read("the table of entries", segmentAt(header, 40, base))
	if err != nil {
		return err
	}
	names, err := f.read("the segment of names", segmentAt(header, 56, base))
	if err != nil {
		return err
	}
	storage := segmentAt(header, 72, base)
	if err := f.check("the parameters' data", storage); err != nil {
		return err
	}
	for i := range count {
		if len(table) < irpaEntryBytes || uint64At(table, 0) < irpaEntryBytes || uint64At(table, 0) > uint64(len(table)) {
			return damaged("the file is damaged: entry %d of %d does not fit the table of entries", i, count)
		}
		size := int(uint64At(table, 0))
		if err := f.addIRPAEntry(table[:size], names, storage); err != nil {
			return err
		}
		table = table[min(len(table), (size+irpaEntryAlign-1)&^(irpaEntryAlign-1)):]
	}
	return nil
}

// segmentAt returns a segment of the archive at base, counted from the file's start.
func segmentAt(header []byte, field int, base uint64) span {
	segment := spanAt(header, field)
	if segment.length == 0 {
		return span{} // Writers leave any offset here.
	}
	segment.offset = min(segment.offset, math.MaxUint64-base) + base
	return segment
}

func (f *file) addIRPAEntry(entry, names []byte, storage span) error {
	kind := binary.LittleEndian.Uint32(entry[8:])
	if kind == irpaSkip {
		return nil
	}
	key, err := f.irpaKey(spanAt(entry, 20), names)
	if err != nil {
		return err
	}
	switch {
	case kind == irpaData && len(entry) >= irpaDataBytes:
		data := spanAt(entry, irpaEntryBytes)
		if data.length != 0 && !data.within(storage.length) {
			return damaged("the file is damaged: parameter %q needs %d bytes at offset %d of a segment that has %d",
				key, data.length, data.offset, storage.length)
		}
		return f.addData(key, storage.offset, data)
	case kind == irpaSplat && len(entry) >= irpaSplatBytes:
		return f.addSplat(key, entry[irpaEntryBytes:])
	case kind == irpaData, kind == irpaSplat:
		return damaged("the file is damaged: the entry of parameter %q has only %d bytes", key, len(entry))
	case kind == irpaExternal:
		f.addUnreadable(key, status.Errorf(status.Unimplemented, "it refers to another file, which is not supported"))
	default:
		f.addUnreadable(key, status.Errorf(status.Unimplemented, "it has the .irpa entry type %d, which ireerun does not know", kind))
	}
	return nil
}

func (f *file) irpaKey(name span, names []byte) (string, error) {
	if name.length == 0 {
		return "", nil
	}
	if !name.within(uint64(len(names))) {
		return "", damaged("the file is damaged: a key needs %d bytes at offset %d of a segment that has %d",
			name.length, name.offset, len(names))
	}
	if err := checkKeyLength(name.length); err != nil {
		return "", err
	}
	// Entries can share the bytes of a name, so each copy counts.
	if err := f.spend(name.length); err != nil {
		return "", err
	}
	return string(names[name.offset:][:name.length]), nil
}

func (f *file) addSplat(key string, fields []byte) error {
	length := uint64At(fields, 0)
	size := int(fields[8+maxPatternBytes])
	if size == 0 || size > maxPatternBytes || length > math.MaxInt64 {
		return damaged("the file is damaged: parameter %q repeats a pattern of %d bytes over %d; a pattern has 1 to %d",
			key, size, length, maxPatternBytes)
	}
	f.entries = append(f.entries, Entry{Key: key, Length: int64(length), Splat: bytes.Clone(fields[8:][:size])})
	return nil
}
