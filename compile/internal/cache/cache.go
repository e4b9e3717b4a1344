// Package cache keeps compiled modules in a folder that any number of processes share.
//
//	entries/KEY/       finished files and their manifest; it appears and disappears by a rename
//	work/ireerun-NN/   a build under way, or what an interrupted one left
//	locks/ireerun-NN   held by whoever uses that folder
//	locks/entries      on Windows, held while an entry appears or disappears
//	facts/             what was learned about files, such as their digests
//
// A reader holds a shared lock on the manifest, which keeps the entry from being evicted. All locks end with their process.
package cache

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/ireerun/ireerun/internal/rename"
)

const (
	manifestName = "manifest.json"
	// lockInterval is how often a waiting build tries its lock.
	lockInterval = 50 * time.Millisecond
)

var errCannotLock = errors.New("its files cannot be locked")

// Cache is safe for many goroutines and processes.
type Cache struct {
	Dir string
	// Limit is the bytes that entries may take. Those in use stay even if they pass it.
	Limit int64
}

type manifest struct {
	Label string           `json:"label"`
	Sizes map[string]int64 `json:"sizes"`
}

// Entry is a folder of finished files, which stays until Close.
type Entry struct {
	Dir string
	// Label is what was given to [Work.Commit].
	Label string
	Bytes int64
	lock  *flock.Flock
}

// Close lets the entry be evicted.
func (e *Entry) Close() error { return e.lock.Close() }

func (c Cache) entryDir(key string) string { return filepath.Join(c.Dir, "entries", key) }

func manifestLock(dir string) *flock.Flock {
	return flock.New(filepath.Join(dir, manifestName), flock.SetFlag(os.O_RDONLY))
}

// Open returns the entry of a key, or nil if there is no whole one. It needs no right to write.
func (c Cache) Open(key string) *Entry {
	entry := open(c.entryDir(key))
	if entry != nil {
		_ = os.Chtimes(entry.Dir, time.Time{}, time.Now()) // Eviction goes by this time.
	}
	return entry
}

func open(dir string) *Entry {
	entry := &Entry{Dir: dir, lock: manifestLock(dir)}
	if locked, _ := entry.lock.TryRLock(); !locked || !entry.verify() {
		entry.Close()
		return nil
	}
	return entry
}

// verify reports whether the locked manifest is still in place, and all its files with it.
func (e *Entry) verify() bool {
	held, heldErr := e.lock.Stat()
	named, namedErr := os.Stat(e.lock.Path())
	if heldErr != nil || namedErr != nil || !os.SameFile(held, named) {
		return false
	}
	var m manifest
	if !readJSON(e.lock.Path(), &m) {
		return false
	}
	e.Label = m.Label
	for name, size := range m.Sizes {
		if info, err := os.Stat(filepath.Join(e.Dir, name)); err != nil || info.Size() != size {
			return false
		}
		e.Bytes += size
	}
	return len(m.Sizes) > 0
}

func readJSON(path string, value any) bool {
	data, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(data, value) == nil
}

// Work is an empty folder to build in.
type Work struct {
	Dir   string
	cache Cache
	lock  *flock.Flock
}

// Begin waits until nobody else works on the key, which is in hex, and calls waiting first if it has to wait.
// Keys share 256 locks, so that no lock file ever has to be removed.
func (c Cache) Begin(ctx context.Context, key string, waiting func()) (*Work, error) {
	for _, name := range []string{"entries", "work", "locks"} {
		if err := os.MkdirAll(filepath.Join(c.Dir, name), 0o777); err != nil {
			return nil, err
		}
	}
	w := c.work("ireerun-" + key[:2])
	locked, err := w.lock.TryLock()
	if err == nil && !locked {
		waiting()
		_, err = w.lock.TryLockContext(ctx, lockInterval)
	}
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.RemoveAll(w.Dir), os.Mkdir(w.Dir, 0o777)); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (c Cache) work(name string) *Work {
	return &Work{Dir: filepath.Join(c.Dir, "work", name), cache: c, lock: flock.New(filepath.Join(c.Dir, "locks", name))}
}

// Close removes the folder, and lets the next build begin.
func (w *Work) Close() {
	os.RemoveAll(w.Dir)
	w.lock.Close()
}

// Commit turns a folder inside Dir into the entry of a key, in place of any damaged one.
func (w *Work) Commit(folder, key, label string) (*Entry, error) {
	if err := seal(folder, label); err != nil {
		return nil, err
	}
	return w.place(folder, w.cache.entryDir(key))
}

// moveIn renames folder to dir, and first moves anything there into w.Dir.
func (w *Work) moveIn(folder, dir string) error {
	if err := rename.Move(dir, filepath.Join(w.Dir, "replaced")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return rename.Move(folder, dir)
}

// seal puts a folder's files on the disk, and then lists them in its manifest.
func seal(folder, label string) error {
	files, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	m := manifest{Label: label, Sizes: map[string]int64{}}
	for _, file := range files {
		m.Sizes[file.Name()], err = flush(filepath.Join(folder, file.Name()))
		if err != nil {
			return err
		}
	}
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, manifestName), data, 0o666)
}

func flush(path string) (size int64, err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), file.Sync()
}
