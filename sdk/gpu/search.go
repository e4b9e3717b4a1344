package gpu

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
)

func (v *Vendor) pathVariable() string {
	return "IREE_" + strings.ToUpper(strings.ReplaceAll(v.Name, "-", "_")) + "_DYLIB_PATH"
}

// howToPoint ends every error that another copy of the library might cure.
func (v *Vendor) howToPoint() string {
	flag := ""
	if v.Name == "hip" || v.Name == "cuda" { // The command has only these two.
		flag = "--" + v.Name + "_dylib_path, "
	}
	return fmt.Sprintf("give the library's folder or file with %s%s or the device option %s", flag, v.pathVariable(), libraryPathOption)
}

// candidates lists what to load. Once the user names places, only those count.
func (v *Vendor) candidates(options hal.Options) []string {
	places := splitPlaces(options.Text(libraryPathOption))
	if len(places) == 0 {
		places = splitPlaces(os.Getenv(v.pathVariable()))
	}
	var paths []string
	if len(places) == 0 {
		paths = slices.Clone(v.Libraries)
		places = v.Folders
	}
	for _, place := range places {
		paths = append(paths, v.candidatesIn(place)...)
	}
	return paths
}

// candidatesIn lists the libraries in a folder, or else the one path that will explain their absence.
func (v *Vendor) candidatesIn(place string) []string {
	if absolute, err := filepath.Abs(place); err == nil {
		place = absolute // The system would search for a bare name.
	}
	if info, err := os.Stat(place); err != nil || !info.IsDir() {
		return []string{place}
	}
	var paths []string
	for _, name := range v.Libraries {
		path := filepath.Join(place, name)
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return []string{filepath.Join(place, v.Libraries[0])}
	}
	return paths
}

// splitPlaces reads a list as PATH has it, or as IREE does: with semicolons, and "file:" before a file.
func splitPlaces(list string) []string {
	var places []string
	for _, entry := range strings.Split(list, ";") {
		parts := filepath.SplitList(entry)
		for i, part := range parts {
			part = strings.TrimPrefix(strings.TrimSpace(part), "file:") // Only Windows does not split at its colon.
			isFilePrefix := part == "file" && i < len(parts)-1
			if part != "" && !isFilePrefix {
				places = append(places, part)
			}
		}
	}
	return places
}
