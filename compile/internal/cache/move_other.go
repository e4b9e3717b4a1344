//go:build !windows

package cache

import "os"

// place makes a sealed folder the entry at dir, and opens it.
func (w *Work) place(folder, dir string) (*Entry, error) {
	entry := open(folder) // The lock moves with the folder, so nobody can evict it first.
	if entry == nil {
		return nil, errCannotLock
	}
	entry.Dir = dir
	if err := w.moveIn(folder, dir); err != nil {
		entry.Close()
		return nil, err
	}
	return entry, nil
}

// retire renames an entry, unless it is in use.
func (Cache) retire(dir, doomed string) bool {
	lock := manifestLock(dir)
	defer lock.Close()
	return isUnused(lock) && os.RemoveAll(doomed) == nil && os.Rename(dir, doomed) == nil
}
