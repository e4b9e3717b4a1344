// Package filename reads the names of files as their users expect. On Windows, case does not count, and NUL is no file.
package filename

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Fold returns a name in the form in which to compare it with one in lower case.
func Fold(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToLower(name)
	}
	return name
}

// Ext is [filepath.Ext], folded.
func Ext(path string) string { return Fold(filepath.Ext(path)) }

// Create opens a file for writing, new or emptied. It does not try to empty the null device, which Wine refuses.
func Create(path string) (*os.File, error) {
	if Fold(path) == Fold(os.DevNull) {
		return os.OpenFile(path, os.O_WRONLY, 0)
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
}
