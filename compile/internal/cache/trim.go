package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/gofrs/flock"
)

// mostFacts bounds the small files in facts/.
const mostFacts = 2000

// Trim removes only what has such a name, in case the folder was chosen badly and holds other things.
var (
	keyName  = regexp.MustCompile(`^[0-9a-f]{64}`)
	workName = regexp.MustCompile(`^ireerun-[0-9a-f]{2}$`)
)

// Trim evicts the entries that were used longest ago until the rest fit the limit, and removes what interrupted builds left.
// What cannot be removed is left for the next time.
func (c Cache) Trim() {
	for _, folder := range oldestFirst(filepath.Join(c.Dir, "work"), workName) {
		w := c.work(folder.Name())
		if locked, _ := w.lock.TryLock(); locked {
			w.Close()
		}
	}

	facts := oldestFirst(c.factsDir(), keyName)
	for _, fact := range facts[:max(len(facts)-mostFacts, 0)] {
		os.Remove(filepath.Join(c.factsDir(), fact.Name()))
	}

	entries := oldestFirst(filepath.Join(c.Dir, "entries"), keyName)
	sizes := make([]int64, len(entries))
	var total int64
	for i, entry := range entries {
		sizes[i] = sizeOf(c.entryDir(entry.Name()))
		if sizes[i] <= c.Limit {
			total += sizes[i]
		}
	}
	for i, entry := range entries {
		switch dir := c.entryDir(entry.Name()); {
		case sizes[i] > c.Limit: // It can never stay, so no other makes room for it.
			c.evict(dir)
		case total > c.Limit && c.evict(dir):
			total -= sizes[i]
		}
	}
}

// evict removes an entry unless it is in use.
func (c Cache) evict(dir string) bool {
	// The rename frees the key at once for a new entry. If the removal is interrupted, a later Trim finishes it.
	doomed := dir + ".evicted"
	return c.retire(dir, doomed) && os.RemoveAll(doomed) == nil
}

// isUnused takes the lock of a manifest, if there is one.
func isUnused(lock *flock.Flock) bool {
	locked, err := lock.TryLock()
	return locked || errors.Is(err, fs.ErrNotExist)
}

func oldestFirst(dir string, names *regexp.Regexp) []fs.FileInfo {
	files := list(dir)
	files = slices.DeleteFunc(files, func(file fs.FileInfo) bool { return !names.MatchString(file.Name()) })
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return files
}

func sizeOf(dir string) (total int64) {
	for _, file := range list(dir) {
		total += file.Size()
	}
	return total
}

// list leaves out whatever disappears meanwhile.
func list(dir string) []fs.FileInfo {
	entries, _ := os.ReadDir(dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	return files
}
