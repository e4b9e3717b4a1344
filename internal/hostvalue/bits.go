package hostvalue

import (
	"encoding/binary"
	"slices"

	"github.com/ireerun/ireerun/internal/element"
)

// Load returns the bits of element i, for widths up to 64 that are whole bytes or divide a byte.
func Load(data []byte, width, i int) uint64 {
	switch width {
	case 8:
		return uint64(data[i])
	case 16:
		return uint64(binary.LittleEndian.Uint16(data[2*i:]))
	case 32:
		return uint64(binary.LittleEndian.Uint32(data[4*i:]))
	case 64:
		return binary.LittleEndian.Uint64(data[8*i:])
	}
	return uint64(data[i*width/8]>>(i*width%8)) & (1<<width - 1)
}

// Store is the inverse of [Load]. It drops the bits of raw beyond the width.
func Store(data []byte, width, i int, raw uint64) {
	switch width {
	case 8:
		data[i] = byte(raw)
	case 16:
		binary.LittleEndian.PutUint16(data[2*i:], uint16(raw))
	case 32:
		binary.LittleEndian.PutUint32(data[4*i:], uint32(raw))
	case 64:
		binary.LittleEndian.PutUint64(data[8*i:], raw)
	default:
		at := i * width / 8
		shift := i * width % 8
		mask := byte(1<<width - 1)
		data[at] = data[at]&^(mask<<shift) | byte(raw)&mask<<shift
	}
}

// IsPacked reports whether several elements of t share a byte.
func IsPacked(t element.Type) bool { return t.Bits() == 1 || t.Bits() == 2 || t.Bits() == 4 }

// IsAddressable reports whether each element of t is whole bytes or lies within one byte.
func IsAddressable(t element.Type) bool {
	return t.Bits() > 0 && (t.StorageBits()%8 == 0 || IsPacked(t))
}

// CellSize returns the bytes that one element of t takes when it stands alone.
func CellSize(t element.Type) int { return (t.StorageBits() + 7) / 8 }

// HexSize returns the bytes of an element of t that IREE's tools spell in hexadecimal.
func HexSize(t element.Type) int { return (t.Bits() + 7) / 8 }

// cell returns element i of data, standing alone. It has no spare bits set.
func cell(data []byte, t element.Type, i int) []byte {
	if IsPacked(t) {
		return []byte{byte(Load(data, t.Bits(), i))}
	}
	stored := data[i*CellSize(t):][:CellSize(t)]
	if !element.IsPadded(t) {
		return stored
	}
	value := slices.Clone(stored)
	ClearSpareBits(value, t)
	return value
}

// ClearSpareBits zeroes the bits of one element's cell that are beyond the width of t.
func ClearSpareBits(value []byte, t element.Type) {
	clear(value[HexSize(t):])
	if used := t.Bits() % 8; used != 0 {
		value[HexSize(t)-1] &= 1<<used - 1
	}
}

// SetCell is the inverse of [cell].
func SetCell(data []byte, t element.Type, i int, value []byte) {
	if IsPacked(t) {
		Store(data, t.Bits(), i, uint64(value[0]))
		return
	}
	copy(data[i*len(value):], value)
}
