// Package filename reads the names of files as their users expect.
// On Windows and macOS case does not count, and on Windows NUL is no file.
package filename

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Fold returns a name in the form in which to compare it with one in lower case.
func Fold(name string) string {
	if runtime.GOOS == "windows" || runtime.GOOS == "darwin" {
		return strings.ToLower(name)
	}
	return name
}

// Ext is [filepath.Ext], folded.
func Ext(path string) string { return Fold(filepath.Ext(path)) }

// Open is [os.OpenFile] for a file that is to be written. It does not try to empty the null device, which Wine refuses.
func Open(path string, flags int) (*os.File, error) {
	if Fold(path) == Fold(os.DevNull) {
		return os.OpenFile(path, os.O_WRONLY, 0)
	}
	return os.OpenFile(path, flags|os.O_CREATE, 0o666)
}

// Create is [os.Create], but for the null device.
func Create(path string) (*os.File, error) { return Open(path, os.O_RDWR|os.O_TRUNC) }
