package command

import (
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core/internal/memory"
)

// files yields each file that the work reads, once.
func (w *submission) files(yield func(*memory.File) bool) {
	for _, file := range w.recording.files {
		if !yield(file) {
			return
		}
	}
	var room [8]*memory.File
	inTable := room[:0]
	for _, entry := range w.table {
		if entry.Block == nil {
			continue
		}
		file := entry.Block.File()
		if file == nil || slices.Contains(w.recording.files, file) || slices.Contains(inTable, file) {
			continue
		}
		inTable = append(inTable, file)
		if !yield(file) {
			return
		}
	}
}

// CheckFiles sees every write that came before the end of the work, since the system stamps a file before it changes
// the content. Only a write through a mapping can go unstamped.
func (w *submission) CheckFiles() error {
	for file := range w.files {
		if err := file.Check(); err != nil {
			return err
		}
	}
	return nil
}

// explain adds to a plugin's failure to map size bytes the name of the file that those are, or else the device's figures.
func (w *submission) explain(failure error, size int64) error {
	for file := range w.files {
		if size > 0 && file.Length == size {
			return fmt.Errorf("%s does not fit in the plugin's process: %w", file.Name, failure)
		}
	}
	return w.recording.engine.Memory.Explain(failure, size)
}
