package paramfile

import (
	"encoding/binary"
	"io"
	"os"
	"slices"
)

const (
	// irpaDataAlign is what compiled kernels assume of their weights.
	irpaDataAlign = 64
	// irpaFileAlign lets stock IREE map the whole file.
	irpaFileAlign = 4096
)

// writeIRPA writes one archive with the entries, whose data it copies from source.
// It writes no chain, since stock IREE reads every archive of a chain through the first one's header.
func writeIRPA(target *os.File, source io.ReaderAt, entries []Entry) error {
	var table, names []byte
	var storageBytes uint64
	places := make([]span, len(entries))
	for i, entry := range entries {
		if entry.Err != nil {
			return entry.Err
		}
		if entry.Splat == nil {
			places[i] = span{alignUp(storageBytes, irpaDataAlign), uint64(entry.Length)}
			storageBytes = places[i].offset + places[i].length
		}
		table = append(table, irpaEntry(entry, uint64(len(names)), places[i])...)
		names = append(names, entry.Key...)
	}

	header := make([]byte, alignUp(irpaHeaderBytes, irpaEntryAlign))
	namesStart := uint64(len(header) + len(table))
	storageStart := alignUp(namesStart+uint64(len(names)), irpaDataAlign)
	copy(header, irpaMagic)
	binary.LittleEndian.PutUint64(header[8:], irpaHeaderBytes)
	binary.LittleEndian.PutUint64(header[32:], uint64(len(entries)))
	putSpan(header, 40, span{uint64(len(header)), uint64(len(table))})
	putSpan(header, 56, span{namesStart, uint64(len(names))})
	putSpan(header, 72, span{storageStart, storageBytes})
	if _, err := target.Write(slices.Concat(header, table, names)); err != nil {
		return err
	}

	buffer := make([]byte, 1<<20)
	for i, place := range places {
		from := io.NewSectionReader(source, entries[i].Offset, int64(place.length))
		if _, err := io.CopyBuffer(io.NewOffsetWriter(target, int64(storageStart+place.offset)), from, buffer); err != nil {
			return err
		}
	}
	return target.Truncate(int64(alignUp(storageStart+storageBytes, irpaFileAlign)))
}

// irpaEntry returns an entry of the table, with the padding after it.
func irpaEntry(entry Entry, nameOffset uint64, data span) []byte {
	kind, size := uint32(irpaData), uint64(irpaDataBytes)
	if entry.Splat != nil {
		kind, size = irpaSplat, irpaSplatBytes
	}
	fields := make([]byte, alignUp(size, irpaEntryAlign))
	binary.LittleEndian.PutUint64(fields, size)
	binary.LittleEndian.PutUint32(fields[8:], kind)
	putSpan(fields, 20, span{nameOffset, uint64(len(entry.Key))})
	if entry.Splat == nil {
		binary.LittleEndian.PutUint64(fields[52:], irpaDataAlign)
		putSpan(fields, irpaEntryBytes, data)
		return fields
	}
	binary.LittleEndian.PutUint64(fields[irpaEntryBytes:], uint64(entry.Length))
	copy(fields[irpaEntryBytes+8:], entry.Splat)
	fields[irpaEntryBytes+8+maxPatternBytes] = byte(len(entry.Splat))
	return fields
}

func alignUp(offset, alignment uint64) uint64 { return (offset + alignment - 1) &^ (alignment - 1) }

func putSpan(data []byte, offset int, s span) {
	binary.LittleEndian.PutUint64(data[offset:], s.offset)
	binary.LittleEndian.PutUint64(data[offset+8:], s.length)
}
