package catalog

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/compile"
)

// Version is one version of a model, as it lies on disk.
type Version struct {
	model.Config
	// Err says why the version's folder cannot be loaded as it is.
	Err error
}

// Allows reports whether the model's settings let a version be served.
func (e Entry) Allows(v Version) bool { return len(e.Only) == 0 || slices.Contains(e.Only, v.Version) }

// Has reports whether a version is on disk.
func (e Entry) Has(number int) bool {
	return slices.ContainsFunc(e.Versions, func(v Version) bool { return v.Version == number })
}

// numberOf returns the version that a folder stands for, or 0. As in Triton, a number that begins with 0 is none.
func numberOf(path string) int {
	name := filepath.Base(path)
	number, err := strconv.Atoi(name)
	if err != nil || number <= 0 || strconv.Itoa(number) != name || !isFolder(path) {
		return 0
	}
	return number
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isServable(path string) bool { return isModule(path) || compile.IsModel(path) }

// versionFiles returns the paths in those of some paths that are the folders of versions.
func versionFiles(paths []string) (files []string) {
	for _, path := range paths {
		if numberOf(path) > 0 {
			inside, _ := list(path) // Reading the version reports a folder that cannot be read.
			files = append(files, inside...)
		}
	}
	return files
}

// findVersions reads the entry's path, which may be a file, a folder with a model, or a folder with versions.
func (e *Entry) findVersions(c model.Config) {
	c.Version = 1
	if !isFolder(c.Path) { // Loading reports a path that is missing.
		e.Versions = []Version{{Config: c}}
		return
	}
	paths, _ := list(c.Path)
	e.noteIgnored(paths)
	numbered := only(paths, func(path string) bool { return numberOf(path) > 0 })
	if len(numbered) == 0 || slices.ContainsFunc(paths, isServable) {
		e.Versions = []Version{readVersion(c)}
		return
	}
	for _, path := range numbered {
		c.Path = path
		c.Version = numberOf(path)
		e.Versions = append(e.Versions, readVersion(c))
	}
	slices.SortFunc(e.Versions, func(a, b Version) int { return cmp.Compare(b.Version, a.Version) })
}

func readVersion(c model.Config) Version {
	err := readFolder(&c)
	return Version{c, err}
}

var likeVersion = regexp.MustCompile(`^[vV]?[0-9][0-9.]*$`)

// noteIgnored warns of what in a model's folder its owner would expect to count.
func (e *Entry) noteIgnored(paths []string) {
	warn := func(format string, args ...any) { e.Warnings = append(e.Warnings, fmt.Sprintf(format, args...)) }
	for _, path := range paths {
		name := filepath.Base(path)
		if name == "config.pbtxt" {
			warn("%s is not read; put the model's settings under [models.%s]", path, e.Name)
		}
		if numberOf(path) == 0 && likeVersion.MatchString(name) && isFolder(path) {
			warn("%s is no version, since those are plain numbers that count from 1 and have no leading zero", path)
		}
	}
	if i := slices.IndexFunc(paths, isServable); i >= 0 && slices.ContainsFunc(versionFiles(paths), isServable) {
		warn("%s is served, and the versions beside it are not; move it into a folder such as 1", paths[i])
	}
}

// setPolicy takes the model's settings for versions.
func (e *Entry) setPolicy(c model.Config) {
	e.Only = c.Versions
	e.Keep = cmp.Or(c.KeepVersions, len(c.Versions), 1)
	if !slices.ContainsFunc(e.Versions, e.Allows) {
		e.Err = invalidSetting("%s has none of the versions %v that models.%s.versions asks for", e.Path, e.Only, e.Name)
		return
	}
	for _, number := range e.Only {
		if !e.Has(number) {
			e.Warnings = append(e.Warnings, fmt.Sprintf("%s has no version %d, which models.%s.versions asks for", e.Path, number, e.Name))
		}
	}
}
