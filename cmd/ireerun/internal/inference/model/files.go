package model

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/internal/paramfile"
	"github.com/ireerun/ireerun/internal/platform"
)

// Files describes what a version is loaded from, at one moment. It has nil for a file that cannot be read.
type Files []os.FileInfo

// Files looks at the module or model file, and its weights.
func (c Config) Files() Files {
	paths := append([]string{c.Path}, c.externalData()...)
	for _, p := range c.Parameters {
		paths = append(paths, p.Path)
		for _, shard := range shardsOf(p.Path) {
			paths = append(paths, shard.Path)
		}
	}
	for _, path := range paramfile.Beside(c.Path) {
		if _, err := paramfile.ReadStamp(path); err == nil { // Loading ignores any other.
			paths = append(paths, path)
		}
	}
	files := make(Files, len(paths))
	for i, path := range paths {
		files[i] = identify(path)
	}
	return files
}

// identify returns nil for a file that cannot be read.
func identify(path string) os.FileInfo {
	info, err := os.Stat(path)
	if err != nil || !os.SameFile(info, info) { // On Windows, the first comparison reads which file the path leads to.
		return nil
	}
	return info
}

// externalData returns the files that a model file may keep its weights in: all in a folder of its own,
// or else those whose names begin with its own, as in model.onnx.data.
func (c Config) externalData() []string {
	if !compile.IsModel(c.Path) {
		return nil
	}
	folder, name := filepath.Split(c.Path)
	entries, _ := os.ReadDir(filepath.Clean(folder)) // Loading reports a folder that cannot be read.
	var paths []string
	for _, entry := range entries {
		isOwn := c.Folder != "" || strings.HasPrefix(entry.Name(), name)
		if isOwn && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// shardsOf returns nothing unless path is the index of a sharded model.
func shardsOf(path string) []paramfile.Shard {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() { // Opening a pipe could block.
		return nil
	}
	file, err := platform.Open(path, false)
	if err != nil {
		return nil
	}
	defer file.Close()
	shards, _ := paramfile.Shards(path, file, info.Size())
	return shards
}

// Same reports whether no file has changed between two moments.
func (f Files) Same(other Files) bool { return slices.EqualFunc(f, other, sameFile) }

func sameFile(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
