// Package flatbuffer reads the FlatBuffers in which IREE's compiler wraps most executables. Unlike the FlatBuffers
// library for Go, it is safe on damaged data, and needs no generated code.
//
// A driver reads the fields that it wants, and then checks [Reader]'s Err once:
//
//	reader := flatbuffer.NewReader(source.Data)
//	for _, export := range reader.Root().Tables(exportsField) {
//		names = append(names, string(export.Bytes(nameField)))
//	}
//	if err := reader.Err(); err != nil {
//		return hal.Errorf(hal.InvalidArgument, "the executable is damaged: %v", err)
//	}
package flatbuffer

import "github.com/ireerun/ireerun/internal/flat"

// Reader reads one FlatBuffer, for one goroutine at a time. It keeps its first error, and from then on every field is
// absent.
//
//	Root() Table
//	Err() error
//
// Many offsets may lead to the same bytes, so a reader has a budget: it fails once it has read four times the buffer's
// size, plus 64 KiB. To go over a buffer again, use a new reader.
type Reader = flat.Reader

// Table is a table in a FlatBuffer. Its fields count from 0 in the schema's order, and a union takes two.
//
//	Uint32(field int) uint32
//	Uint64(field int) uint64
//	Struct(field, size int) []byte          a struct, or a scalar of any size
//	Bytes(field int) []byte                 a string, or a vector of bytes
//	Vector(field, elementSize int) []byte   a vector of scalars or structs
//	Table(field int) Table
//	Tables(field int) []Table               a vector of up to 1,048,576 tables
//
// An absent field reads as zero or nil, whatever default the schema gives it, and so does every field of an absent
// table. Slices share the buffer's memory. The result of Vector does not count against the reader's budget, so a caller
// that walks the vectors of many tables must bound that work itself.
type Table = flat.Table

// NewReader returns a reader of data, which starts with the offset of the root table.
func NewReader(data []byte) *Reader { return flat.NewReader(data) }
