package options

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// isMark reports whether a word is one that the stock tools take before a colon and a path.
func isMark(word string) bool { return word == "embedded" || word == "file" }

// listFrom applies [PathFrom] to each path of a list, unless there is no folder.
// It drops empty entries, which would stand for the folder itself.
func listFrom(folder, list string) string {
	paths := slices.DeleteFunc(filepath.SplitList(list), func(path string) bool { return path == "" })
	for i, path := range paths {
		// Where colons divide the list, they also cut a mark from its path.
		isCutMark := filepath.ListSeparator == ':' && isMark(path) && i < len(paths)-1
		if folder != "" && !isCutMark {
			paths[i] = PathFrom(folder, path)
		}
	}
	return strings.Join(paths, string(filepath.ListSeparator))
}

// PathFrom returns the path as it is seen from a folder. It keeps a mark.
func PathFrom(folder, path string) string {
	if mark, rest, found := strings.Cut(path, ":"); found && isMark(mark) {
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
