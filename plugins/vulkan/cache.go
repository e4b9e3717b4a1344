package vulkan

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

const (
	// cacheLimit is what the folder is trimmed to when a process first adds to it.
	// A file counts as at least smallestEntry, which bounds their number too.
	cacheLimit    = 512 << 20
	smallestEntry = 64 << 10
)

// pipelineCache keeps what the device has compiled, in a file for each executable and version of the device's driver.
// A file starts with a digest of the rest, since a driver may crash on damaged data. Any trouble costs only a compile.
type pipelineCache struct {
	device *device
	// folder is empty if nothing is kept.
	folder   string
	trimming sync.Once
}

// cacheEntry is the cache of one executable, while that loads.
type cacheEntry struct {
	owner  *pipelineCache
	path   string
	handle vk.Handle // Zero if nothing is kept.
	loaded []byte
}

func (c *pipelineCache) open(d *device) {
	c.device = d
	// Code that a sandboxed process wrote must never reach another.
	if !d.settings.Options.Bool(pipelineCacheOption) || d.settings.Sandboxed {
		return
	}
	root, err := os.UserCacheDir()
	if err != nil {
		d.settings.Logger.Debug("compiled kernels will not be kept", "cause", err)
		return
	}
	c.folder = filepath.Join(root, "ireerun", "vulkan-pipelines")
}

func (c *pipelineCache) load(executable []byte) (*cacheEntry, error) {
	d := c.device
	entry := &cacheEntry{owner: c}
	if c.folder == "" {
		return entry, nil
	}
	p := &d.physical.properties
	name := fmt.Sprintf("%x-%x-%x-%x", p.VendorID, p.DeviceID, p.PipelineCacheUUID, sha256.Sum256(executable))
	entry.path = filepath.Join(c.folder, name)
	entry.loaded = readEntry(entry.path)
	var err error
	entry.handle, err = d.vk.CreatePipelineCache.Create(d.handle, &vk.PipelineCacheCreateInfo{
		Header:          vk.Of(vk.TypePipelineCacheCreateInfo),
		InitialDataSize: uintptr(len(entry.loaded)),
		PInitialData:    unsafe.SliceData(entry.loaded),
	})
	return entry, err
}

// readEntry returns nil for a file that is missing or damaged.
func readEntry(path string) []byte {
	content, err := os.ReadFile(path)
	if err != nil || len(content) <= sha256.Size {
		return nil
	}
	data := content[sha256.Size:]
	if sha256.Sum256(data) != [sha256.Size]byte(content) {
		return nil
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // Without it the entry is only dropped sooner.
	return data
}

func (e *cacheEntry) save() {
	if e.handle == 0 {
		return
	}
	if err := e.write(); err != nil {
		e.owner.device.settings.Logger.Debug("compiled kernels were not kept", "path", e.path, "cause", err)
	}
}

func (e *cacheEntry) write() error {
	d := e.owner.device
	var size uintptr
	if err := d.vk.GetPipelineCacheData.Do(d.handle, e.handle, &size, nil); err != nil || size == 0 {
		return err
	}
	data := make([]byte, size)
	if err := d.vk.GetPipelineCacheData.Do(d.handle, e.handle, &size, data); err != nil {
		return err
	}
	data = data[:size]
	if bytes.Equal(data, e.loaded) {
		return nil
	}
	folder := e.owner.folder
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	e.owner.trimming.Do(func() { trimFolder(folder, cacheLimit) })
	file, err := os.CreateTemp(folder, "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	digest := sha256.Sum256(data)
	_, err = file.Write(append(digest[:], data...))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), e.path)
}

func (e *cacheEntry) close() {
	d := e.owner.device
	d.vk.DestroyPipelineCache.Call(d.handle, e.handle, nil)
}

// trimFolder removes the files that were used longest ago, past a limit. Another process may be doing the same.
func trimFolder(folder string, limit int64) {
	entries, _ := os.ReadDir(folder)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		limit -= max(file.Size(), smallestEntry)
		if limit < 0 {
			os.Remove(filepath.Join(folder, file.Name()))
		}
	}
}
