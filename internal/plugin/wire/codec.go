package wire

import (
	"encoding/binary"
	"errors"
)

var errShort = errors.New("a record is cut short")

// encoder appends little-endian fields with no padding.
type encoder []byte

func (e encoder) u32(v uint32) encoder       { return binary.LittleEndian.AppendUint32(e, v) }
func (e encoder) u64(v uint64) encoder       { return binary.LittleEndian.AppendUint64(e, v) }
func (e encoder) i64(v int64) encoder        { return e.u64(uint64(v)) }
func (e encoder) count(n int) encoder        { return e.u32(uint32(n)) }
func (e encoder) triple(v [3]uint32) encoder { return e.u32(v[0]).u32(v[1]).u32(v[2]) }

func (e encoder) flag(v bool) encoder {
	if v {
		return e.u32(1)
	}
	return e.u32(0)
}

// optional is for a record's last field, which is left out if it is 0.
func (e encoder) optional(v uint64) encoder {
	if v == 0 {
		return e
	}
	return e.u64(v)
}

func (e encoder) ids(ids []uint64) encoder {
	e = e.count(len(ids))
	for _, id := range ids {
		e = e.u64(id)
	}
	return e
}

func (e encoder) ranges(ranges []Range) encoder {
	e = e.count(len(ranges))
	for _, r := range ranges {
		e = e.u64(r.Segment).u32(r.Slot).i64(r.Offset).i64(r.Length)
	}
	return e
}

// decoder reads zeros once it has run out, and says so at the end.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) err() error {
	if d.short {
		return errShort
	}
	return nil
}

// take is for a size that count has checked, or for one of at most 8.
func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.short = true
		d.rest = nil
		return make([]byte, n)
	}
	field := d.rest[:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) u32() uint32       { return binary.LittleEndian.Uint32(d.take(4)) }
func (d *decoder) u64() uint64       { return binary.LittleEndian.Uint64(d.take(8)) }
func (d *decoder) i64() int64        { return int64(d.u64()) }
func (d *decoder) flag() bool        { return d.u32() != 0 }
func (d *decoder) triple() [3]uint32 { return [3]uint32{d.u32(), d.u32(), d.u32()} }

func (d *decoder) optional() uint64 {
	if len(d.rest) == 0 {
		return 0
	}
	return d.u64()
}

// count reads the length of a list, and refuses one whose items could not fit in the rest.
func (d *decoder) count(itemSize int) int {
	n := int(d.u32())
	if n*itemSize > len(d.rest) {
		d.short = true
		d.rest = nil
		return 0
	}
	return n
}

func (d *decoder) ids(into []uint64) []uint64 {
	for range d.count(8) {
		into = append(into, d.u64())
	}
	return into
}

func (d *decoder) ranges(into []Range) []Range {
	const rangeSize = 28
	for range d.count(rangeSize) {
		into = append(into, Range{Segment: d.u64(), Slot: d.u32(), Offset: d.i64(), Length: d.i64()})
	}
	return into
}
