package compile

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	scratchPrefix = "ireerun-compile-"
	// abandonedMark is in a folder that could not be removed. On Windows, a loaded module's files may keep it.
	abandonedMark = "abandoned"
)

// newScratch makes a temporary folder, and removes those that were abandoned.
func newScratch() (string, error) {
	if runtime.GOOS == "windows" {
		folders, _ := os.ReadDir(os.TempDir())
		for _, folder := range folders {
			if strings.HasPrefix(folder.Name(), scratchPrefix) {
				removeIfAbandoned(filepath.Join(os.TempDir(), folder.Name()))
			}
		}
	}
	return os.MkdirTemp("", scratchPrefix)
}

func removeIfAbandoned(dir string) {
	if _, err := os.Lstat(filepath.Join(dir, abandonedMark)); err == nil {
		removeScratch(dir)
	}
}

func removeScratch(dir string) {
	if os.RemoveAll(dir) != nil {
		_ = os.WriteFile(filepath.Join(dir, abandonedMark), nil, 0o666)
	}
}
