package library

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/sdk/internal/native"
)

// flatMemory starts at address 0, and its upper half is code.
type flatMemory []byte

func (m flatMemory) IsCode(address uintptr) bool {
	return address >= uintptr(len(m)/2) && address < uintptr(len(m))
}

func (flatMemory) Convention() native.Convention { return native.System }

func (m flatMemory) Bytes(address uintptr, size int) ([]byte, bool) {
	if address > uintptr(len(m)) || uintptr(size) > uintptr(len(m))-address {
		return nil, false
	}
	return m[address:][:size], true
}

// minimal is a library of version 0.5 with one export, and neither names nor attributes, after some changes.
func minimal(changes map[int]uint64) flatMemory {
	const header, entries, name, code = 128, 160, 176, 300
	memory := make(flatMemory, 512)
	base := map[int]uint64{0: header, exportCountAt: 1, entriesAt: entries, header: 5, header + nameAt: name, entries: code, name: 'a'}
	for _, words := range []map[int]uint64{base, changes} {
		for at, word := range words {
			binary.LittleEndian.PutUint64(memory[at:], word)
		}
	}
	return memory
}

func TestNamesAndAttributesAreOptional(t *testing.T) {
	got, err := readTables(minimal(nil), 0, layouts[1])
	if err != nil || got.Info.Name != "a" || len(got.Info.Exports) != 1 || got.Entries[0] != 300 {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestDamagedTables(t *testing.T) {
	for want, changes := range map[string]map[int]uint64{
		"no header":              {0: 0},
		"version 4":              {128: 4},
		"sanitizer":              {128 + 16: 1 << 32},
		"past the limit":         {exportCountAt: 1<<32 - 1},
		"points outside":         {attributesAt: 1 << 20},
		"outside the library's ": {160: 8},
	} {
		if _, err := readTables(minimal(changes), 0, layouts[1]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzTables(f *testing.F) {
	f.Add([]byte(minimal(nil)))
	f.Add([]byte(minimal(map[int]uint64{128: 6, importCountAt: 1, importNamesAt: 136, attributesAt: 200, 64: 136})))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, layout := range layouts {
			got, err := readTables(flatMemory(data), 0, layout)
			for _, entry := range got.Entries {
				if err == nil && !flatMemory(data).IsCode(entry) {
					t.Fatalf("accepted the entry %#x", entry)
				}
			}
		}
	})
}
