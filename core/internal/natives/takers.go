package natives

import (
	"maps"
	"sync"

	"github.com/ireerun/ireerun/core/internal/command"
)

// Takers has the provider of each export of a program that is taken over. The zero value is empty.
type Takers struct {
	mu       sync.Mutex // Guards byExport.
	byExport map[string]string
}

// note replaces what an earlier load of the same code left.
func (t *Takers) note(code *command.Executable) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byExport == nil {
		t.byExport = map[string]string{}
	}
	for i, export := range code.Info.Exports {
		if taker := code.Taker(i); taker != "" {
			t.byExport[export.Name] = taker
		} else {
			delete(t.byExport, export.Name)
		}
	}
}

// ByExport returns a copy.
func (t *Takers) ByExport() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.byExport)
}
