// Package codefile finds the file that an executable's bytes are a mapping of, while the executable is being loaded.
// The system's loader takes only files, and a confined process can make none.
package codefile

import (
	"sync"
	"unsafe"

	"github.com/ireerun/ireerun/internal/platform"
)

type mapping struct {
	start *byte
	size  int
}

func mappingOf(data []byte) mapping { return mapping{unsafe.SliceData(data), len(data)} }

// files has a platform.File for each mapping.
var files sync.Map

// Add notes that data maps all of file, until remove is called.
func Add(data []byte, file platform.File) (remove func()) {
	files.Store(mappingOf(data), file)
	return func() { files.Delete(mappingOf(data)) }
}

// Of returns the file that data maps, or nil. The caller must not close it.
func Of(data []byte) platform.File {
	found, _ := files.Load(mappingOf(data))
	file, _ := found.(platform.File)
	return file
}
