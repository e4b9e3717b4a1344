package model

import (
	"errors"
	"os"
	"slices"

	"github.com/ireerun/ireerun/internal/paramfile"
)

// statFiles describes the module and its weights, with nil for a file that cannot be read. Loading reports those.
func (m *Model) statFiles() []os.FileInfo {
	paths := []string{m.config.Path}
	for _, p := range m.config.Parameters {
		paths = append(paths, p.Path)
		for _, shard := range shardsOf(p.Path) {
			paths = append(paths, shard.Path)
		}
	}
	for _, path := range paramfile.Beside(m.config.Path) {
		if _, err := paramfile.ReadStamp(path); err == nil { // Loading ignores any other.
			paths = append(paths, path)
		}
	}
	files := make([]os.FileInfo, len(paths))
	for i, path := range paths {
		files[i], _ = os.Stat(path)
	}
	return files
}

// shardsOf returns nothing unless path is the index of a sharded model.
func shardsOf(path string) []paramfile.Shard {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() { // Opening a pipe could block.
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	shards, _ := paramfile.Shards(path, file, info.Size())
	return shards
}

// checkFiles keeps the spare from serving another model than the other instances do.
func (m *Model) checkFiles() error {
	if !slices.EqualFunc(m.files, m.statFiles(), sameFile) {
		return errors.New("the model's files have been replaced since it was loaded; restart the server")
	}
	return nil
}

func sameFile(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime())
}
