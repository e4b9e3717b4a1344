// Package flat reads untrusted FlatBuffers, which the FlatBuffers library for Go cannot: it has no verifier.
//
// Package sdk/flatbuffer aliases Reader and Table, so their exported methods are public API. What only the runtime
// needs is a function instead.
package flat

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"
)

const (
	offsetSize = 4
	// maxTables bounds the length of a vector of tables.
	maxTables = 1 << 20
)

var errOverlap = errors.New("its tables and strings overlap")

// Reader reads one FlatBuffer, for one goroutine at a time. It keeps its first error, and from then on every field is
// absent.
type Reader struct {
	data []byte
	err  error
	// budget bounds the bytes visited, since any number of offsets may lead to one long string or vector of tables.
	budget int
}

// NewReader returns a reader of data, which starts with the offset of the root table.
func NewReader(data []byte) *Reader {
	return &Reader{data: data, budget: 4*len(data) + 1<<16}
}

// Root returns the root table.
func (r *Reader) Root() Table {
	if r == nil {
		return Table{}
	}
	return Table{r, int(r.uint32(0))}
}

// Err returns the first damage that a read has met, or nil.
func (r *Reader) Err() error {
	if r == nil {
		return nil
	}
	return r.err
}

func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// slice returns size bytes at a position, or nil after an error.
func (r *Reader) slice(at, size int) []byte {
	if r.err != nil {
		return nil
	}
	if at < 0 || size > len(r.data)-at {
		r.fail(fmt.Errorf("it has %d bytes, and refers to %d at offset %d", len(r.data), size, at))
		return nil
	}
	return r.data[at : at+size : at+size]
}

// spend takes the length of data from the budget. It returns data, or nil if the budget has run out.
func (r *Reader) spend(data []byte) []byte {
	if len(data) == 0 {
		return data // It may be of a zero Table, which has no reader.
	}
	r.budget -= len(data)
	if r.budget < 0 {
		r.fail(errOverlap)
		return nil
	}
	return data
}

// number reads an unsigned number of up to 8 bytes.
func (r *Reader) number(at, size int) uint64 {
	var wide [8]byte
	copy(wide[:], r.spend(r.slice(at, size)))
	return binary.LittleEndian.Uint64(wide[:])
}

func (r *Reader) uint16(at int) uint16 { return uint16(r.number(at, 2)) }
func (r *Reader) uint32(at int) uint32 { return uint32(r.number(at, 4)) }

// follow returns the target of the offset stored at a position, or 0 for position 0.
func (r *Reader) follow(at int) int {
	if at == 0 {
		return 0
	}
	return at + int(r.uint32(at))
}

// Table is a table in a FlatBuffer. Its fields count from 0 in the schema's order, and a union takes two.
// An absent field reads as zero or nil, and so does every field of an absent table.
type Table struct {
	reader *Reader
	at     int // 0 if the table is absent.
}

// position returns where a field lies, or 0 if it is absent.
func (t Table) position(field int) int {
	if t.at == 0 {
		return 0
	}
	r := t.reader
	vtable := t.at - int(int32(r.uint32(t.at)))
	vtableSize := int(r.uint16(vtable))
	entry := 4 + 2*field // The sizes of the vtable and of the table come first.
	if entry+2 > vtableSize {
		return 0
	}
	offset := int(r.uint16(vtable + entry))
	if offset == 0 {
		return 0
	}
	return t.at + offset
}

func (t Table) number(field, size int) uint64 {
	at := t.position(field)
	if at == 0 {
		return 0
	}
	return t.reader.number(at, size)
}

// Uint32 returns a scalar of 32 bits.
func (t Table) Uint32(field int) uint32 { return uint32(t.number(field, 4)) }

// Uint64 returns a scalar of 64 bits.
func (t Table) Uint64(field int) uint64 { return t.number(field, 8) }

// Struct returns the size bytes of a struct or a scalar.
func (t Table) Struct(field, size int) []byte {
	at := t.position(field)
	if at == 0 {
		return nil
	}
	return t.reader.spend(t.reader.slice(at, size))
}

// Table returns the table that a field refers to.
func (t Table) Table(field int) Table { return Table{t.reader, t.reader.follow(t.position(field))} }

// vector returns the position of a vector's first element, and the bytes of all its elements.
func (t Table) vector(field, elementSize int) (start int, elements []byte) {
	r := t.reader
	at := r.follow(t.position(field))
	if at == 0 {
		return 0, nil
	}
	count := int(r.uint32(at))
	start = at + 4
	return start, r.slice(start, count*elementSize)
}

// Vector returns the bytes of a vector of scalars or structs. They do not count against the reader's budget, so a
// caller that walks the vectors of many tables must bound that work itself.
func (t Table) Vector(field, elementSize int) []byte {
	_, elements := t.vector(field, elementSize)
	return elements
}

// Bytes returns a string or a vector of bytes.
func (t Table) Bytes(field int) []byte { return t.reader.spend(t.Vector(field, 1)) }

// Tables returns a vector of tables.
func (t Table) Tables(field int) []Table {
	r := t.reader
	start, offsets := t.vector(field, offsetSize)
	count := len(offsets) / offsetSize
	if count > maxTables {
		r.fail(fmt.Errorf("it lists %d tables, and the limit is %d", count, maxTables))
	}
	var all []Table
	for i := 0; i < count && r.err == nil; i++ {
		all = append(all, Table{r, r.follow(start + offsetSize*i)})
	}
	return all
}

// Count returns the length of a vector of tables.
func Count(t Table, field int) int { return len(t.Vector(field, offsetSize)) / offsetSize }

// Element returns one of a vector of tables, or an absent table if there is no such element.
func Element(t Table, field, index int) Table {
	start, offsets := t.vector(field, offsetSize)
	if index < 0 || index >= len(offsets)/offsetSize {
		return Table{reader: t.reader}
	}
	return Table{t.reader, t.reader.follow(start + offsetSize*index)}
}

// LocateBytes is like [Table.Bytes], and also returns where the bytes start in the buffer, or 0 if they are absent.
func LocateBytes(t Table, field int) (start int, data []byte) {
	start, data = t.vector(field, 1)
	return start, t.reader.spend(data)
}

// Text returns a string that shares the buffer's memory, which must never change.
func Text(t Table, field int) string {
	data := t.Bytes(field)
	return unsafe.String(unsafe.SliceData(data), len(data))
}
