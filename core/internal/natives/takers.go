package natives

import (
	"maps"
	"sync"

	"github.com/ireerun/ireerun/core/internal/command"
)

// maxTakenBytes bounds the names that [Takers] keeps, which a plugin chooses and which outlast their executables.
const maxTakenBytes = 16 << 20

// Takers has the provider of each export of a program that is taken over. The zero value is empty.
type Takers struct {
	mu       sync.Mutex // Guards the fields below.
	byExport map[string]string
	size     int
}

// note replaces what an earlier load of the same code left.
func (t *Takers) note(code *command.Executable) {
	const entrySize = 64
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byExport == nil {
		t.byExport = map[string]string{}
	}
	for i, export := range code.Info.Exports {
		size := entrySize + len(export.Name)
		if _, known := t.byExport[export.Name]; known {
			delete(t.byExport, export.Name)
			t.size -= size
		}
		if taker := code.Taker(i); taker != "" && t.size+size <= maxTakenBytes {
			t.byExport[export.Name] = taker
			t.size += size
		}
	}
}

// ByExport returns a copy.
func (t *Takers) ByExport() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.byExport)
}
