package hostvalue

import (
	"encoding/binary"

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
func IsAddressable(t element.Type) bool { return t.Bits() > 0 && (t.Bits()%8 == 0 || IsPacked(t)) }

// CellSize returns the bytes that one element of t takes when it stands alone.
func CellSize(t element.Type) int { return (t.Bits() + 7) / 8 }

// cell returns element i of data, standing alone.
func cell(data []byte, t element.Type, i int) []byte {
	if IsPacked(t) {
		return []byte{byte(Load(data, t.Bits(), i))}
	}
	return data[i*CellSize(t):][:CellSize(t)]
}

// SetCell is the inverse of [cell].
func SetCell(data []byte, t element.Type, i int, value []byte) {
	if IsPacked(t) {
		Store(data, t.Bits(), i, uint64(value[0]))
		return
	}
	copy(data[i*len(value):], value)
}
