package options

import (
	"os"
	"path/filepath"
	"strings"
)

// PathFrom returns the path as it is seen from a folder. It keeps the stock tools' marks embedded: and file:.
func PathFrom(folder, path string) string {
	if mark, rest, found := strings.Cut(path, ":"); found && (mark == "embedded" || mark == "file") {
		return mark + ":" + Join(folder, rest)
	}
	return Join(folder, path)
}

// Join puts a folder before a relative path. On Windows, \x takes only the folder's drive, and D:x nothing.
func Join(folder, path string) string {
	switch {
	case filepath.IsAbs(path) || filepath.VolumeName(path) != "":
		return path
	case path != "" && os.IsPathSeparator(path[0]):
		return filepath.VolumeName(folder) + filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}
