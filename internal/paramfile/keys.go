package paramfile

import (
	"encoding/binary"
	"iter"
)

// KeysIn yields the keys in a module's table of (u32 offset, u32 length) into text, each with its position.
// A key that does not lie within text is nil.
func KeysIn(table, text []byte) iter.Seq2[int, []byte] {
	const entryBytes = 8
	return func(yield func(int, []byte) bool) {
		for i := range len(table) / entryBytes {
			entry := table[i*entryBytes:]
			start := int(binary.LittleEndian.Uint32(entry))
			end := start + int(binary.LittleEndian.Uint32(entry[4:]))
			var key []byte
			if end <= len(text) {
				key = text[start:end]
			}
			if !yield(i, key) {
				return
			}
		}
	}
}
