package pyhost

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/internal/paramfile"
)

// stamps tell the content that a model was loaded from, by each file's path. Python compares them when it has to load the
// model again, after a fork or the loss of its host.
type stamps map[string]string

// addCompiled uses the result's key in the cache, which covers the files that the model refers to.
func (s stamps) addCompiled(model string, compiled *compile.Compiled) {
	s[model] = filepath.Base(filepath.Dir(compiled.Path()))
}

// addFile returns nil for a file that it cannot stamp, which is for the loader to report.
func (s stamps) addFile(path string) os.FileInfo {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	s[path] = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
	return info
}

// addParameters also adds the shards that the file may list.
func (s stamps) addParameters(path string) {
	info := s.addFile(path)
	if info == nil {
		return
	}
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	shards, _ := paramfile.Shards(path, file, info.Size())
	for _, shard := range shards {
		s.addFile(shard.Path)
	}
}
