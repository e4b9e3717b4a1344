package cache

import (
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Windows renames no folder that has an open file, so an entry cannot be locked while it moves.
// This lock keeps one from being evicted between its arrival and its first use.
func (c Cache) entriesLock() *flock.Flock { return flock.New(filepath.Join(c.Dir, "locks", "entries")) }

// place makes a sealed folder the entry at dir, and opens it.
func (w *Work) place(folder, dir string) (*Entry, error) {
	lock := w.cache.entriesLock()
	defer lock.Close()
	if err := lock.RLock(); err != nil {
		return nil, err
	}
	if entry := open(dir); entry != nil { // It is as good, and cannot be moved if it is in use.
		return entry, nil
	}
	if err := w.moveIn(folder, dir); err != nil {
		return nil, err
	}
	if entry := open(dir); entry != nil {
		return entry, nil
	}
	return nil, errCannotLock
}

// retire renames an entry, unless it is in use. A reader that comes after the check makes the rename fail.
func (c Cache) retire(dir, doomed string) bool {
	all := c.entriesLock()
	defer all.Close()
	if locked, _ := all.TryLock(); !locked {
		return false
	}
	lock := manifestLock(dir)
	unused := isUnused(lock)
	lock.Close()
	return unused && os.RemoveAll(doomed) == nil && os.Rename(dir, doomed) == nil
}
